"""Follows changed columns through one query.

A column is either passed along untouched, which matters only to whoever reads that output, or relied on:
it decides the rows, or the query may no longer build without it as it was. That matters to every reader.

sqlglot parses, and names are bound here. Its own lineage leaves out filters and joins, finds nothing in
what it can't follow instead of saying so, and builds a node for each column that `*` stands for.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from lastgood.reader.columns import folded
from lastgood.schema.tracing.references import Name, path_of, references
from lastgood.schema.tracing.scopes import (
    CLEAN,
    Field,
    Fields,
    Scope,
    Taint,
    Untraceable,
    bounded,
    by_name,
    carried,
    numbered,
)


@dataclass(frozen=True)
class Traced:
    fields: Fields
    relies_on: Taint = CLEAN
    bindings: tuple[object, ...] = ()
    """What each name and each position in the query came to mean. If these change, it reads other values."""

    @property
    def uses(self) -> Taint:
        return self.relies_on | carried(self.fields)


def trace(query: exp.Expr, inputs: Mapping[str, Traced], removed: Taint) -> Traced:
    """`inputs` are the tables by folded name, as they were before the change. Raises Untraceable."""
    tracer = _Tracer(inputs, removed)
    try:
        fields = tracer.query(query, Scope(), {})
    except RecursionError:
        raise Untraceable from None
    return Traced(numbered(fields), frozenset(tracer.relied_on), tuple(tracer.bindings))


@dataclass
class _Cte:
    """Traced when first read, because DuckDB never binds one that nothing reads."""

    node: exp.CTE
    outer: Scope
    visible: "Ctes"
    recursive: bool
    fields: Fields | None = None


Ctes = Mapping[str, _Cte]


@dataclass
class _Tracer:
    inputs: Mapping[str, Traced]
    removed: Taint
    relied_on: set[str] = field(default_factory=set)
    bindings: list[object] = field(default_factory=list)

    def query(self, node: exp.Expr, outer: Scope, ctes: Ctes) -> Fields:
        if node.args.get("pivots"):
            raise Untraceable
        ctes = _with_own_ctes(node, outer, ctes)
        if isinstance(node, exp.Select):
            return self._select(node, outer, ctes)
        if isinstance(node, exp.SetOperation):
            fields = self._combine(
                node, *(self.query(side, outer, ctes) for side in (node.this, node.expression))
            )
        elif isinstance(node, exp.Subquery):
            fields = self.query(node.this, outer, ctes)
        elif isinstance(node, exp.Values):
            for row in node.expressions:
                self._rely_on(row, outer, ctes)
            fields = [Field(f"col{number}") for number in range(len(node.expressions[0].expressions))]
        else:
            raise Untraceable
        self._clauses(node, ("order", "limit", "offset"), Scope(outer, fields), fields, ctes)
        return fields

    def _select(self, node: exp.Select, outer: Scope, ctes: Ctes) -> Fields:
        scope = Scope(outer)
        if start := node.args.get("from_"):
            self._from(start.this, node.args.get("joins") or [], scope, ctes)
        outputs: Fields = []
        for projection in node.expressions:
            outputs += self._project(projection, scope, ctes)
            bounded(outputs)
        clauses = tuple(key for key in node.args if key not in ("with_", "from_", "joins", "expressions"))
        self._clauses(node, clauses, scope, outputs, ctes)
        return outputs

    def _project(self, node: exp.Expr, scope: Scope, ctes: Ctes) -> Fields:
        if isinstance(node, exp.Star):
            return self._star(node, scope.fields, scope, ctes)
        if isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
            if folded(node.table) not in scope.tables:
                raise Untraceable
            return self._star(node.this, scope.tables[folded(node.table)], scope, ctes)
        carries = self._value(node.unalias(), scope, ctes)
        if isinstance(node, exp.Alias):
            scope.aliases[folded(node.alias)] = carries
        return [Field(folded(node.output_name or node.sql("duckdb")), carries)]

    def _value(self, node: exp.Expr, scope: Scope, ctes: Ctes) -> Taint:
        """What an output carries. Merely naming a column relies on its being there, but not on its type."""
        while isinstance(node, exp.Paren):
            node = node.this
        if isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier):
            carries = scope.resolve(path_of(node))
            self.relied_on |= carries & self.removed
            self.bindings.append(carries)
            return carries
        self._rely_on(node, scope, ctes)
        return CLEAN

    def _star(self, star: exp.Star, fields: Fields, scope: Scope, ctes: Ctes) -> Fields:
        excluded, replacements, renames = (
            star.args.get(key) or [] for key in ("except_", "replace", "rename")
        )
        if not (excluded or replacements or renames):
            return fields
        if star.args.get("ilike") or not all(isinstance(each, exp.Column) for each in excluded):
            raise Untraceable
        fields = list(fields)
        for column in excluded:
            gone = Field(folded(column.name), self._value(column, scope, ctes))
            fields = [each for each in fields if (each != gone if column.table else each.name != gone.name)]
        replaced = {folded(each.alias): self._value(each.this, scope, ctes) for each in replacements}
        self.relied_on |= carried(each for each in fields if each.name in replaced) & self.removed
        renamed = {folded(each.this.name): folded(each.alias) for each in renames}
        return [Field(renamed.get(name, name), replaced.get(name, carries)) for name, carries in fields]

    def _clauses(
        self, node: exp.Expr, keys: tuple[str, ...], scope: Scope, outputs: Fields, ctes: Ctes
    ) -> None:
        for key in keys:
            value = node.args.get(key)
            for clause in value if isinstance(value, list) else [value]:
                if isinstance(clause, exp.Distinct | exp.Group | exp.Order):
                    self._arrange(clause, scope, outputs, ctes)
                elif isinstance(clause, exp.Expr):
                    self._rely_on(clause, scope, ctes)

    def _arrange(self, clause: exp.Expr, scope: Scope, outputs: Fields, ctes: Ctes) -> None:
        """DISTINCT, GROUP BY and ORDER BY can also mean outputs: all of them, or one by number or name."""
        on = clause.args.get("on")
        if clause.args.get("all") or (isinstance(clause, exp.Distinct) and not on):
            self.relied_on |= carried(outputs)
        named = {} if isinstance(clause, exp.Group) else by_name(outputs)
        for item in (on if isinstance(on, exp.Tuple) else clause).iter_expressions():
            key = item
            while isinstance(key, exp.Ordered | exp.Collate | exp.Paren):
                key = key.this
            if isinstance(key, exp.Var) and folded(key.name) == "all":
                self.relied_on |= carried(outputs)
            elif isinstance(key, exp.Literal) and key.is_int:
                self._count_off(outputs[: int(key.name)])
                self.relied_on |= carried(meant := outputs[int(key.name) - 1 : int(key.name)])
                if not isinstance(clause, exp.Order) or (clause.parent and clause.parent.args.get("limit")):
                    self.bindings.append(meant)
            elif isinstance(key, exp.Column) and not key.table and folded(key.name) in named:
                self.relied_on |= named[folded(key.name)]
            else:
                self._rely_on(item, scope, ctes)

    def _combine(self, node: exp.SetOperation, left: Fields, right: Fields) -> Fields:
        if node.args.get("by_name"):
            fields = [Field(*each) for each in by_name(left + right).items()]
        elif len(left) == len(right):
            pairs = list(zip(left, right, strict=True))
            # Set against some other column, a changed one no longer lines up with it.
            self.relied_on.update(*(ours.carries ^ theirs.carries for ours, theirs in pairs))
            self.bindings.append(
                {(ours.name, theirs.name) for ours, theirs in pairs if ours.name != theirs.name}
            )
            fields = [Field(ours.name, ours.carries | theirs.carries) for ours, theirs in pairs]
        else:
            raise Untraceable
        if node.args.get("distinct") or not isinstance(node, exp.Union):
            self.relied_on |= carried(fields)
        return bounded(fields)

    def _from(self, first: exp.Expr, joins: list[exp.Join], scope: Scope, ctes: Ctes) -> None:
        scope.extend(*self._source(first, scope, ctes))
        for join in (*(first.args.get("joins") or ()), *joins):
            self._join(join, scope, ctes)

    def _join(self, join: exp.Join, scope: Scope, ctes: Ctes) -> None:
        right = Scope(scope)
        self._from(join.this, [], right, ctes)
        shared = {folded(each.name) for each in join.args.get("using") or ()}
        if join.method == "NATURAL":
            shared = {each.name for each in scope.fields} & {each.name for each in right.fields}
            self.bindings.append(shared)
        self.relied_on |= carried(each for each in scope.fields + right.fields if each.name in shared)
        if on := join.args.get("on"):
            both = Scope(scope.outer, scope.fields + right.fields, scope.tables | right.tables)
            self._rely_on(on, both, ctes)
        if join.kind not in ("SEMI", "ANTI"):
            scope.extend([each for each in right.fields if each.name not in shared], right.tables)

    def _source(self, node: exp.Expr, scope: Scope, ctes: Ctes) -> tuple[Fields, dict[str, Fields]]:
        """A FROM item's columns, and the tables that it brings into scope. It can see those to its left."""
        if node.args.get("pivots"):
            raise Untraceable
        name = folded(node.alias)
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            name, fields = name or folded(node.name), self._table(node, ctes)
        elif isinstance(node, exp.Subquery) and _is_a_join(node.this):
            inner = Scope(scope)
            self._from(node.this, [], inner, ctes)
            if not name:
                return inner.fields, inner.tables
            fields = inner.fields
        else:
            fields = self._derived(
                node.this if isinstance(node, exp.Lateral | exp.Table) else node, scope, ctes
            )
        fields = self._aliased(fields, node)
        return fields, {name: fields}

    def _derived(self, node: exp.Expr, scope: Scope, ctes: Ctes) -> Fields:
        if not isinstance(node, exp.GenerateSeries | exp.Unnest):
            return self.query(node, scope, ctes)
        for argument in node.iter_expressions():
            if argument.arg_key not in ("alias", "joins"):
                self._rely_on(argument, scope, ctes)
        if isinstance(node, exp.Unnest):
            return [Field("unnest")]
        return [Field("range" if node.args.get("is_end_exclusive") else "generate_series")]

    def _table(self, node: exp.Table, ctes: Ctes) -> Fields:
        name = folded(".".join(part.name for part in node.parts))
        if name in ctes:
            return self._cte(name, ctes[name])
        if name not in self.inputs:
            raise Untraceable
        self.relied_on |= self.inputs[name].relies_on
        return self.inputs[name].fields

    def _cte(self, name: str, cte: _Cte) -> Fields:
        if cte.fields is None:
            body = cte.node.this
            if cte.recursive and isinstance(body, exp.Union) and _reads(body.expression, name):
                # A value can move to another column on each round, so all that enters is relied on.
                own = _with_own_ctes(body, cte.outer, cte.visible)
                cte.fields = self._aliased(self.query(body.this, cte.outer, own), cte.node)
                step = self.query(body.expression, cte.outer, {**own, name: cte})
                self.relied_on |= carried(cte.fields + step)
            else:
                cte.fields = self._aliased(self.query(body, cte.outer, cte.visible), cte.node)
        return cte.fields

    def _aliased(self, fields: Fields, node: exp.Expr) -> Fields:
        """`AS t(a, b)` renames the first columns, by position."""
        names = [folded(name) for name in node.alias_column_names]
        self._count_off(fields[: len(names)])
        self.bindings.append(fields[: len(names)])
        renamed = [Field(name, each.carries) for name, each in zip(names, fields, strict=False)]
        return numbered(renamed + fields[len(names) :])

    def _count_off(self, fields: Fields) -> None:
        """Whatever counts its way past a removed column now lands on another."""
        self.relied_on |= carried(fields) & self.removed

    def _rely_on(self, expression: exp.Expr, scope: Scope, ctes: Ctes) -> None:
        for each in references(expression):
            if isinstance(each, Name):
                carries = scope.resolve(each.path) if each.certain else scope.find(each.path) or CLEAN
                self.relied_on |= carries
                self.bindings.append(carries)
            else:
                outputs = self.query(each, scope, ctes)
                if not isinstance(each.parent, exp.Exists):
                    self.relied_on |= carried(outputs)


def _with_own_ctes(node: exp.Expr, outer: Scope, ctes: Ctes) -> Ctes:
    clause: exp.With | None = node.args.get("with_")
    for each in clause.expressions if clause else ():
        ctes = {**ctes, folded(each.alias): _Cte(each, outer, ctes, bool(clause and clause.recursive))}
    return ctes


def _is_a_join(node: exp.Expr) -> bool:
    return isinstance(node, exp.Table) or (isinstance(node, exp.Subquery) and bool(node.args.get("joins")))


def _reads(query: exp.Expr, name: str) -> bool:
    return any(folded(table.name) == name for table in query.find_all(exp.Table))
