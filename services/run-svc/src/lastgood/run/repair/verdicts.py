"""Every judgement, in our own words. These go to the model and to people, and never quote a cell."""

from lastgood.api.projects import Judgement, Verdict

_REFUSALS = {
    "same_code": "This code has been tried already.",
    "does_not_run": "It fails on the new inputs.",
    "wrong_columns": "It doesn't give the columns of the last good result: {fault}.",
    "back_test_failed": "It doesn't give what the old code gives on {inputs}.",
    "contradicted_rename": "It uses {new} in place of {old}, but in rows that match, their values disagree.",
    "forward_test_failed": (
        "On the new inputs, it doesn't give what the old code gives once the column change is undone."
    ),
    "loses_values": "It turns values of {column} into NULL, or leaves out their rows.",
    "invents_values": "It makes up a number for values of {column} that hold none.",
    "lenient_cast": "It adds a cast that gives NULL where it can't convert, and some new values can't be converted.",
    "makes_nulls": "Its result has NULLs that don't come from the inputs.",
}
_DOUBTS = {
    "no_good_result": "The step has never worked, so there is nothing to test it against.",
    "code_edited": "The step was edited after it last worked, so there is nothing to test it against.",
    "old_code_fails": "The old code no longer runs on the last good inputs.",
    "not_repeatable": "The old code gives a different result each time that it runs.",
    "unconfirmed_rename": "It passes if {renames}, but the values don't confirm that.",
    "unreadable_values": "Some values of {column} are in a form that we can't read, so we can't check how it reads them.",
    "unexplained_failure": "The change in the columns doesn't explain why the step failed.",
    "too_little_tested": "The old code fails or gives no rows on too many of the test inputs.",
    "fails_on_a_copy": "It fails on {inputs}, where the old code runs.",
    "adds_a_limit": "It adds or changes a limit, and the tests didn't reach that limit.",
    "adds_a_filter": "It adds a filter. That left out no row in the tests, but it could leave out a later one.",
    "adds_a_lenient_cast": "It adds a cast that gives NULL where it can't convert, which would hide a later bad value.",
    "proof_failed": "The tests could not be finished: the last good inputs are gone, or a limit was reached.",
}
# The other doubts lie in the step or its data, and would hang over any code.
_OF_THE_CODE = ("fails_on_a_copy", "adds_a_limit", "adds_a_filter", "adds_a_lenient_cast")

VERIFIED = Judgement(
    verdict=Verdict.VERIFIED,
    code="back_test_passed",
    reason="It gives what the old code gives: on the last good inputs, on perturbed copies, and on the new inputs.",
)


class Refusal(Exception):
    """Ends the proof of one try."""

    def __init__(self, code: str, **facts: str) -> None:
        self.judgement = Judgement(verdict=Verdict.REFUSED, code=code, reason=_REFUSALS[code].format(**facts))


def doubt(code: str, **facts: str) -> Judgement:
    return Judgement(verdict=Verdict.UNVERIFIED, code=code, reason=_DOUBTS[code].format(**facts))


def other_code_could_do_better(judgement: Judgement) -> bool:
    return judgement.verdict is Verdict.REFUSED or judgement.code in _OF_THE_CODE
