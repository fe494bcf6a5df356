"""The kinds of field that pages' forms send."""

from typing import Annotated

from fastapi import Form

Text = Annotated[str, Form()]
Check = Annotated[bool, Form()]
Choices = Annotated[list[str], Form(default_factory=list)]
