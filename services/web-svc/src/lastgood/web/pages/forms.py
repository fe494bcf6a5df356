"""The kinds of field that pages' forms send."""

from typing import Annotated

from fastapi import Form

Text = Annotated[str, Form()]
Check = Annotated[bool, Form()]
Base = Annotated[int | None, Form()]
"""The version that the form was drawn from, for an edit's `baseVersion`."""
Choices = Annotated[list[str], Form(default_factory=list)]


def lines(typed: str) -> str:
    """A browser sends each line's end as CRLF, which would make every line differ from the version before."""
    return typed.replace("\r\n", "\n")
