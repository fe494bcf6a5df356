"""Seeds become sources, models views, and tests checks. Every node ends as one of those, or in `left_out`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from lastgood.api.checks import MOST_CHECKS, Check
from lastgood.cli.dbt import checks, obstacles
from lastgood.cli.dbt.names import table_names, unused
from lastgood.cli.dbt.project import LeftOut, Node, Project, Relation
from lastgood.cli.dbt.queries import Query, query_of
from lastgood.cli.dbt.seeds import SeedFile
from lastgood.cli.dbt.trial import Trial
from lastgood.cli.definitions.models import Refused
from lastgood.reader.columns import quoted
from lastgood.tables.sql.stability import query_is_stable


@dataclass
class Translation:
    """All but `left_out` are by the names of our tables."""

    nodes: dict[str, Node] = field(default_factory=dict)
    seeds: dict[str, SeedFile] = field(default_factory=dict)
    views: dict[str, str] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    """The tables that must be there already."""
    checks: defaultdict[str, list[Check]] = field(default_factory=lambda: defaultdict(list))
    left_out: dict[str, str] = field(default_factory=dict)
    """The reasons, by dbt's id."""
    differing: list[str] = field(default_factory=list)
    """The views that give other values on the seeds than dbt's tables have."""


def translate(project: Project, scratch: Path) -> Translation:
    """The seeds' files are written under `scratch`."""
    return _Translator(project, scratch).run()


class _Translator:
    def __init__(self, project: Project, scratch: Path) -> None:
        self._project, self._trial, self._made = project, Trial(project, scratch), Translation()
        self._tables = _tables_of(project)
        self._names = table_names(list(self._tables.values()))
        self._above: dict[Relation, set[Relation]] = {}
        """All that each table is built on, for those that are carried over, in an order that builds them."""
        self._tried: set[Relation] = set()

    def run(self) -> Translation:
        for seed in self._project.manifest.of_type("seed"):
            with self._listing(seed):
                obstacles.require_same_result(seed, self._project)
                self._add_seed(seed, self._trial.load_seed(self._names[seed.relation], seed))
        self._trial.confine()
        for node in self._tables.values():
            if node.resource_type == "file":
                with self._listing(node):
                    self._add_file(node)
            elif node.resource_type == "source":
                self._add_source(node)
        for model, query in self._models_in_order():
            with self._listing(model):
                name = self._names[model.relation]
                self._made.views[name] = self._tried_sql(model, query, name)
                self._above[model.relation] = self._behind(query.reads)
        for test in self._project.manifest.of_type("test"):
            with self._listing(test):
                self._add_test(test)
        self._made.nodes = {self._names[each]: self._tables[each] for each in self._above}
        return self._made

    @contextmanager
    def _listing(self, node: Node) -> Iterator[None]:
        try:
            yield
        except LeftOut as reason:
            self._made.left_out[node.unique_id] = str(reason)

    def _add_source(self, source: Node) -> None:
        try:
            self._add_file(source)
        except LeftOut:
            self._made.sources.append(self._names[source.relation])
            self._above[source.relation] = set()

    def _add_file(self, node: Node) -> None:
        obstacles.require_own_file(node, self._project)
        self._add_seed(node, self._trial.load_file(self._names[node.relation], node))

    def _add_seed(self, seed: Node, file: SeedFile) -> None:
        name = self._names[seed.relation]
        if file.is_text:
            source = unused(f"{name}_seed", [*self._names.values(), *self._made.seeds])
            self._made.seeds[source] = file
            self._made.views[name] = f"select {file.casts}\nfrom {quoted(source)}"
        else:
            self._made.seeds[name] = file
        self._above[seed.relation] = set()
        self._tried.add(seed.relation)

    def _models_in_order(self) -> list[tuple[Node, Query]]:
        queries: dict[Relation, Query] = {}
        for relation, model in self._tables.items():
            if model.resource_type in ("model", "snapshot"):
                with self._listing(model):
                    queries[relation] = self._query(model)
        graph = {relation: sorted(set(query.reads) - {relation}) for relation, query in queries.items()}
        try:
            order = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            labels = " → ".join(self._tables[each].label for each in error.args[1])
            raise Refused(f"These read each other: {labels}.") from None
        return [(self._tables[each], queries[each]) for each in order if each in queries]

    def _query(self, node: Node) -> Query:
        obstacles.require_same_result(node, self._project)
        return query_of(node, self._project, self._names, {})

    def _tried_sql(self, node: Node, query: Query, name: str) -> str:
        """It casts what it reads to dbt's types, if that matters on the seeds. One that reads a source can't be tried."""
        self._require_carried(query.reads)
        if not self._tried.issuperset(query.reads):
            return query.sql
        self._trial.run_as_dbt(name, query.sql)
        self._tried.add(node.relation)
        with suppress(LeftOut):
            if self._trial.gives_the_same(name, query.sql):
                return query.sql
        casts = {each: cast for each in query.reads if (cast := self._trial.casts(self._names[each]))}
        sql = query_of(node, self._project, self._names, casts).sql
        if not self._trial.gives_the_same(name, sql):
            self._trial.go_on_from_dbts(name)
            self._made.differing += [name] if query_is_stable(sql) else []
        return sql

    def _require_carried(self, reads: Iterable[Relation]) -> None:
        for each in reads:
            if each not in self._above:
                raise LeftOut(f"It reads {self._tables[each].label}, which is left out.")

    def _behind(self, reads: Iterable[Relation]) -> set[Relation]:
        return {above for each in reads for above in (each, *self._above[each])}

    def _add_test(self, test: Node) -> None:
        named = _named_by(test, self._project, self._tables)
        table, own = checks.built_in(test, named, self._names) or (None, None)
        if own and not self._project.is_on_duckdb:
            reads, sql = tuple(each.relation for each in named), None
            self._require_carried(reads)
        else:
            query = self._query(test)
            reads, sql = query.reads, self._tried_sql(test, query, test.unique_id)
        guarded = self._guarded_by(reads, table or self._project.manifest.nodes.get(test.attached_node or ""))
        own = own if table and table.relation == guarded else None
        name = self._names[guarded]
        every = checks.distinct(
            [*self._made.checks[name], *checks.checks_of(test, own, lambda: sql or self._query(test).sql)]
        )
        if len(every) > MOST_CHECKS:
            raise LeftOut(f"A table can have {MOST_CHECKS} checks, and {name} has them.")
        self._made.checks[name] = every

    def _guarded_by(self, reads: Iterable[Relation], own: Node | None) -> Relation:
        """Never a table that another of them is built on: it would be held for differing from its own last version."""
        last = [
            each
            for each in self._above
            if each in reads and not any(each in self._above[one] for one in reads)
        ]
        if not last:
            raise LeftOut("It reads no table, so there is no load for it to hold.")
        return own.relation if own and own.relation in last else last[-1]


def _tables_of(project: Project) -> dict[Relation, Node]:
    """A source that names a seed's or a model's own table is that seed or model. One that nothing reads is no table."""
    manifest = project.manifest
    built = [each for each in manifest.of_type("seed", "file", "snapshot", "model") if not each.is_ephemeral]
    return {each.relation: each for each in (*manifest.read_sources(), *built)}


def _named_by(test: Node, project: Project, tables: Mapping[Relation, Node]) -> list[Node]:
    every = project.manifest.nodes | project.manifest.sources
    return [every[id_] for id_ in test.depends_on.nodes if id_ in every and every[id_].relation in tables]
