"""A check's reason to hold a candidate, with its evidence."""

from typing import Literal

from lastgood.api.gate import Picture, Reason, TableId
from lastgood.chassis.schemas import Shape


class RowsInQuestion(Shape):
    """A query for them. It is run when someone asks, within their rights."""

    sql: str
    name: str
    """What the query calls the table."""
    side: Literal["before", "after"] = "after"
    """Rows that the candidate lacks are found in the version before it."""
    others: dict[str, str] = {}
    """The ids of any other tables that it reads, by name."""
    earlier_name: str | None = None
    """What it calls the version before, if it reads both."""


class Finding(Shape):
    code: str
    message: str
    """It names no value of the table, so anyone who hears of the hold may read it."""
    table_id: TableId = ""
    column: str | None = None
    evidence: str | None = None
    """The sentence with its values, to be read in place of `message`."""
    picture: Picture | None = None
    rows: RowsInQuestion | None = None

    def for_anyone(self) -> Reason:
        return Reason(code=self.code, message=self.message, table_id=self.table_id, column=self.column)

    def for_outsiders(self) -> Reason:
        """For someone who can open another sheet of its workbook, and not this one. It names no column or check."""
        return Reason(
            code=self.code, message="Another sheet of the workbook looks wrong.", table_id=self.table_id
        )

    def with_values(self) -> Reason:
        """For someone who can read every row of both versions."""
        return self.for_anyone().model_copy(
            update={"message": self.evidence or self.message, "picture": self.picture}
        )
