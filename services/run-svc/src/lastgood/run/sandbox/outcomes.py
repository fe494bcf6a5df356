"""What a step's process left, read as a result or a failure. The step could have written all of it."""

import os
import signal
import stat
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from lastgood.chassis.numbers import written
from lastgood.chassis.settings import Settings
from lastgood.run.code import CodeFailed
from lastgood.run.sandbox.layout import LONGEST_MESSAGE, Layout
from lastgood.run.transient_errors import is_killed_from_outside, looks_temporary

_LONGEST_ANSWER_BYTES = 64 * 1024
_OUT_OF_MEMORY = (b"memory allocation of", b"MemoryError", b"bad_alloc", b"annot allocate memory")
# A thread's stack counts against the memory limit, and this is how Python and Polars say that none is left.
_NO_THREAD = (
    "can't start new thread",
    "failed to spawn thread",
    "could not spawn threads",
    "can't spawn worker",
)


class _Failure(BaseModel):
    code: Literal[
        "python_failed", "no_run_function", "not_a_frame", "unstorable_result", "step_exited", "memory_limit"
    ]
    message: str = Field("", max_length=LONGEST_MESSAGE)
    line: int | None = Field(None, ge=0, le=1_000_000)
    temporary: bool = False


class _Answer(BaseModel):
    failure: _Failure | None


def result_of(layout: Layout, status: int, last_words: bytes, settings: Settings) -> Path:
    """Call this only once the process has ended, so that nothing can change after it is checked."""
    if status < 0:
        raise _killed(-status, last_words, settings)
    answer = _answer(layout.answer)
    if answer is None:
        raise out_of_memory(settings) if _ran_out(last_words) else _exited()
    if answer.failure:
        raise _reported(answer.failure, settings)
    if not _is_plain_file(layout.result):
        raise unreadable("It isn't a plain file.")
    return layout.result


def out_of_memory(settings: Settings) -> CodeFailed:
    message = f"The step needs more than the memory limit of {settings.python_memory_mb} MB."
    return CodeFailed("memory_limit", message)


def out_of_time(settings: Settings) -> CodeFailed:
    return CodeFailed(
        "time_limit", f"It was stopped at the time limit of {written(settings.step_seconds)} seconds."
    )


def out_of_room(settings: Settings) -> CodeFailed:
    limit = f"{settings.max_file_bytes:,} bytes"
    return CodeFailed(
        "result_too_large", f"The step wrote more than the limit of {limit}, or too many files."
    )


def unreadable(reason: str) -> CodeFailed:
    return CodeFailed("unstorable_result", _clean(f"The step's result can't be stored as a table. {reason}"))


def _clean(message: str) -> str:
    return message.replace("\0", "\N{REPLACEMENT CHARACTER}")[:LONGEST_MESSAGE]


def _exited(line: int | None = None) -> CodeFailed:
    return CodeFailed("step_exited", "The step exited before it returned a result.", line=line)


def _killed(number: int, last_words: bytes, settings: Settings) -> CodeFailed:
    if number == signal.SIGXFSZ:
        return out_of_room(settings)
    if _ran_out(last_words):
        return out_of_memory(settings)
    message = f"The step's process ended early ({signal.strsignal(number)})."
    return CodeFailed("step_crashed", message, temporary=is_killed_from_outside(number))


def _ran_out(last_words: bytes) -> bool:
    return any(sign in last_words for sign in (*_OUT_OF_MEMORY, *map(str.encode, _NO_THREAD)))


def _reported(failure: _Failure, settings: Settings) -> CodeFailed:
    if failure.code == "memory_limit" or any(sign in failure.message for sign in _NO_THREAD):
        return out_of_memory(settings)
    if failure.code == "step_exited":
        return _exited(failure.line)
    message = _clean(failure.message)
    temporary = failure.code == "python_failed" and (failure.temporary or looks_temporary(message))
    return CodeFailed(failure.code, message, temporary=temporary, line=failure.line or None)


def _answer(path: Path) -> _Answer | None:
    if not _is_plain_file(path) or path.stat().st_size > _LONGEST_ANSWER_BYTES:
        return None
    try:
        return _Answer.model_validate_json(path.read_bytes())
    except ValidationError:
        return None


def _is_plain_file(path: Path) -> bool:
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and os.access(path, os.R_OK)
