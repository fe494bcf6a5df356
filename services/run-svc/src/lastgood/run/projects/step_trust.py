"""The rules for how far a step's result, and the table that holds it, can be trusted.

A result is current only if it shows that it was made by the present code of its step and of every step above it.
What is wrong with the tables above it is in its provenance.
"""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence

from lastgood.run.projects.definition import Definition, StepDefinition, in_order, needs, with_dependants
from lastgood.run.projects.results import StepResult


def digests(steps: Sequence[StepDefinition], inputs: Mapping[str, str]) -> dict[str, str]:
    """A digest for each step, of its code and input tables and those of every step above it. New data leaves it alone."""
    found: dict[str, str] = {}
    above = needs(steps)
    for step in in_order(steps):
        tables = {name: inputs.get(name) for name in step.tables}
        results = {name: found[name] for name in above[step.name]}
        text = json.dumps([step.name, step.version, step.kind, step.code, tables, results], sort_keys=True)
        found[step.name] = hashlib.sha256(text.encode()).hexdigest()
    return found


def staleness(name: str, made_by: str | None, now: Mapping[str, str], stopped: Collection[str]) -> str | None:
    """A receipt's cause code. `stopped` are the steps that failed, and those that were skipped for them."""
    return "run_failed" if name in stopped else None if made_by == now[name] else "code_changed"


def doubts(
    definition: Definition,
    inputs: Mapping[str, str],
    results: Mapping[str, StepResult],
    stopped: Collection[str],
) -> dict[str, list[str]]:
    """A receipt's cause codes, for each step that has a result."""
    steps = definition.steps
    now, found = digests(steps, inputs), {}
    # What 0.1.0 stored has no digest and no label, only the version of its own code.
    edited = with_dependants(
        steps,
        {
            each.name
            for each in steps
            if each.name in results and results[each.name].code_version != each.version
        },
    )
    labelled = with_dependants(steps, {each.name for each in steps if each.verified is False})
    for name in now.keys() & results.keys():
        result = results[name]
        made_by = result.digest or (None if name in edited else now[name])
        codes = [
            staleness(name, made_by, now, stopped),
            "steps_missing" if result.is_partial else None,
            "unverified_repair" if (result.unverified if result.digest else name in labelled) else None,
        ]
        found[name] = [code for code in codes if code]
    return found
