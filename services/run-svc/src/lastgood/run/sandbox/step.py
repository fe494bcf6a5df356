"""Calls a step's `run` and writes down what came of it. Runs inside the step's process, and guards nothing."""

import errno
import json
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from lastgood.chassis.errors import Problem
from lastgood.run.sandbox.layout import LONGEST_MESSAGE, Layout

if TYPE_CHECKING:
    import polars as pl

_FILE = "<step>"


def answer(code: str, inputs: dict[str, list[str]], layout: Layout) -> None:
    failure = None
    try:
        _storable(_called(code, inputs)).sink_parquet(layout.result, compression="lz4")
    except BaseException as error:
        # The frames hold the step's variables, which may be all the memory there is.
        traceback.clear_frames(error.__traceback__)
        failure = _failure(error)
    layout.answer.write_bytes(json.dumps({"failure": failure}, ensure_ascii=False).encode(errors="replace"))


def _called(code: str, inputs: dict[str, list[str]]) -> "pl.LazyFrame":
    import polars as pl

    frames = {
        name: pl.scan_parquet(paths, glob=False, hive_partitioning=False) for name, paths in inputs.items()
    }
    result = _run_function(code)(frames)
    if not isinstance(result, pl.DataFrame | pl.LazyFrame):
        what = "None" if result is None else f"a value of type {type(result).__name__}"
        raise Problem("not_a_frame", f"run returned {what}. It must return a Polars DataFrame or LazyFrame.")
    return result.lazy()


def _run_function(code: str) -> Callable[..., object]:
    # Dataclasses look their module up by name.
    module = sys.modules["step"] = ModuleType("step")
    exec(compile(code, _FILE, "exec"), vars(module))
    run: object = vars(module).get("run")
    if not callable(run):
        raise Problem("no_run_function", "The code must define a function run(inputs).")
    return run


def _storable(frame: "pl.LazyFrame") -> "pl.LazyFrame":
    import polars as pl

    schema = frame.collect_schema()
    if not schema:
        raise Problem("unstorable_result", "The result has no columns.")
    for name, type_ in schema.items():
        if "\0" in name:
            raise Problem("unstorable_result", f"The column name {name!r} holds a NUL character.")
        if type_ == pl.Object:
            message = f"The column {name} holds Python objects, which can't be stored. Give it a Polars type."
            raise Problem("unstorable_result", message)
    # Parquet has no wider integers. A value that doesn't fit is an error, as in SQL.
    return frame.cast({pl.Int128: pl.Int64, pl.UInt128: pl.Int64, pl.Float16: pl.Float32})


def _failure(error: BaseException) -> dict[str, Any]:
    match error:
        case Problem():
            return {"code": error.code, "message": error.message[:LONGEST_MESSAGE]}
        case MemoryError() | OSError(errno=errno.ENOMEM):
            return {"code": "memory_limit"}
        case SystemExit():
            return {"code": "step_exited", "line": _line(error)}
    return {
        "code": "python_failed",
        "message": _message(error)[:LONGEST_MESSAGE],
        "line": _line(error),
        "temporary": isinstance(error, ConnectionError | TimeoutError),
    }


def _message(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error).strip()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _line(error: BaseException) -> int | None:
    """The innermost line of the step's own. A LazyFrame that fails after `run` has returned has none."""
    if isinstance(error, SyntaxError) and error.filename == _FILE:
        return error.lineno
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == _FILE]
    return lines[-1] if lines else None
