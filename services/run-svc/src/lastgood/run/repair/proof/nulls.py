"""Two ways to catch a cast to NULL where the back-test can't vouch for a repair."""

import re
from collections.abc import Sequence

from lastgood.run.repair.proof.fields import Table
from lastgood.run.repair.proof.words import LENIENT
from lastgood.run.repair.verdicts import Refusal
from lastgood.run.repair.workbench import Result, Workbench

_NULL = re.compile(r"\b(?:null|none)\b", re.IGNORECASE)
# Any of these can give a NULL from inputs that have none.
_MAKES_NULLS = re.compile(
    r"/|\b(?:join\w*|lag|lead|shift|diff|pct_change|rolling\w*|null\w*|none|when|try\w*|strict|\w*pivot|rollup|cube"
    r"|grouping|where|filter|std\w*|var\w*|corr|over|union|concat|\w*extract\w*|get|json\w*)\b",
    re.IGNORECASE,
)


async def refuse_new_nulls(
    bench: Workbench, tables: Sequence[Table], broken_code: str, code: str, result: Result
) -> None:
    strict = LENIENT.sub(lambda found: "strict=True" if found["flag"] else "", code)
    inputs = tuple(table.input for table in tables)
    if strict != code and not LENIENT.search(broken_code) and not await bench.attempt(strict, inputs):
        raise Refusal("lenient_cast")
    fewest, rows = (
        min(await bench.row("SELECT count(COLUMNS(*)) FROM t", t=result.table)),
        result.written.row_count,
    )
    full = all(field.values == table.row_count > 0 for table in tables for field in table.fields)
    only_from_the_repair = full and not _MAKES_NULLS.search(broken_code)
    blanked = fewest == 0 and len(_NULL.findall(code)) > len(_NULL.findall(broken_code))
    if fewest < rows and (only_from_the_repair or blanked):
        raise Refusal("makes_nulls")
