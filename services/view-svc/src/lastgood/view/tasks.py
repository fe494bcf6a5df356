"""What this service's child processes do."""

from collections.abc import Callable
from typing import Any

from lastgood.tables import confined, results
from lastgood.tables.inputs import SqlTask


def query(task: SqlTask, progress: Callable[[float], None]) -> dict[str, Any]:
    assert task.max_rows is not None
    with confined.run(task) as relation:
        return results.as_json(relation, task.max_rows)


def export(task: SqlTask, progress: Callable[[float], None]) -> str:
    path = task.scratch / "export.csv"
    with confined.run(task) as relation:
        results.write_csv(relation, path)
    return str(path)
