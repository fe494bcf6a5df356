"""What is stored of a pipeline and of each of its runs."""

from datetime import datetime
from typing import Any

from lastgood.api.pipelines import NodeRun
from lastgood.chassis.schemas import Shape
from lastgood.run.pipelines.definition import recipes
from lastgood.run.pipelines.definition.ir import Ir
from lastgood.run.pipelines.flows import Flow
from lastgood.tables.provenance import Provenance
from lastgood.tables.sql.failures import Failure


class Definition(Shape):
    document: dict[str, Any]
    ir_version: int
    targets: dict[str, str]
    """The table that each target node writes."""
    run_on_change: bool = False

    @property
    def ir(self) -> Ir:
        return Ir.model_validate(self.document)


class Batch(Shape):
    """Rows that one node put in quarantine at one time. Their files have the columns ROW and RULE."""

    flow: Flow
    table: str | None
    rules: dict[str, str]
    by_rule: dict[str, int]
    created_at: datetime
    label: str
    """Keeps apart the ids of rows that can't be traced to a source's."""
    owed_to: list[str] | None = None
    """For rows that a replay brought: the target tables that were then below the node."""


class SourceRead(Shape):
    table_id: str
    provenance: Provenance
    flow: Flow | None
    """The rows that the run saw. Kept only if it put some in quarantine."""
    rows_kept_aside: int = 0
    kept_aside: str | None = None
    """The key of their file."""
    loaded_at: datetime


class RunRecord(Shape):
    """A run as it stands after its replays."""

    ir_version: int
    document: dict[str, Any]
    nodes: dict[str, NodeRun] = {}
    failed_node: str | None = None
    failure: Failure | None = None
    sources: dict[str, SourceRead] = {}
    quarantine: dict[str, list[Batch]] = {}
    joined: dict[str, tuple[list[Flow], list[Flow]]] = {}
    """Both sides of each join below a quarantine, for replayed rows to meet."""
    upserted: dict[str, list[Flow]] = {}
    """By target table that is appended to or upserted: what the run and its replays gave it."""
    unchanged: dict[str, int] = {}
    """By target table: its version, if that had the run's very rows and so the run made none."""
    targets: dict[str, str] = {}
    """The table that each target node wrote."""
    passed_by: dict[str, int] = {}
    """By target table: the rows that left quarantine while it wasn't below their node, and so never reach it."""
    replays: int = 0

    @property
    def ir(self) -> Ir:
        return Ir.model_validate(self.document)

    @property
    def digests(self) -> dict[str, str]:
        """Of its nodes, as they ran."""
        ir = self.ir
        read = {node.table: self.sources[node.id].table_id for node in ir.sources if node.id in self.sources}
        return recipes.digests(ir, read)

    def quarantined_at(self, node_id: str) -> int:
        return sum(batch.flow.rows for batch in self.quarantine.get(node_id, ()))

    @property
    def waiting(self) -> list[str]:
        """The nodes that have rows in quarantine."""
        return [node_id for node_id in self.quarantine if self.quarantined_at(node_id)]

    @property
    def keys(self) -> list[str]:
        flows = [
            *(each.flow for each in self.sources.values() if each.flow),
            *(batch.flow for batches in self.quarantine.values() for batch in batches),
            *(flow for sides in self.joined.values() for side in sides for flow in side),
            *(flow for flows in self.upserted.values() for flow in flows),
        ]
        kept_aside = [each.kept_aside for each in self.sources.values() if each.kept_aside]
        return [*(key for flow in flows for key in flow.keys), *kept_aside]
