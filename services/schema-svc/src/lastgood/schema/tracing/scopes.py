"""What a name means at one place in a query. Every name here is folded."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Taint = frozenset[str]
"""Changed columns of the source."""

CLEAN: Taint = frozenset()

# Each `SELECT * FROM t, t` doubles the width, so thirty lines of SQL could fill the memory.
_WIDEST = 50_000


class Untraceable(Exception):
    """The SQL reaches columns in a way that we can't follow. Saying so beats finding nothing."""


class Field(NamedTuple):
    name: str
    carries: Taint = CLEAN
    """The changed columns whose values it passes along untouched."""


Fields = list[Field]


def carried(fields: Iterable[Field]) -> Taint:
    return CLEAN.union(*(each.carries for each in fields if each.carries))


def bounded(fields: Fields) -> Fields:
    if len(fields) > _WIDEST:
        raise Untraceable
    return fields


def numbered(fields: Fields) -> Fields:
    """As a table, a second `id` goes by `id_1`."""
    if len({each.name for each in fields}) == len(fields):
        return fields
    repeats: dict[str, int] = {}
    found = []
    for each in fields:
        name = each.name
        while name in repeats:
            repeats[each.name] += 1
            name = f"{each.name}_{repeats[each.name]}"
        repeats[name] = 0
        found.append(Field(name, each.carries))
    return found


@dataclass
class Scope:
    outer: "Scope | None" = None
    fields: Fields = field(default_factory=list)
    """What `*` gives."""
    tables: dict[str, Fields] = field(default_factory=dict)
    aliases: dict[str, Taint] = field(default_factory=dict)
    """The query's own outputs. A column of the same name comes first."""
    _indexes: dict[str | None, dict[str, Taint]] = field(default_factory=dict)

    def extend(self, fields: Fields, tables: dict[str, Fields]) -> None:
        self.fields = bounded(self.fields + fields)
        self.tables |= tables
        self._indexes.clear()

    def find(self, path: Sequence[str]) -> Taint | None:
        """`a.b` is the column b of the table a, or failing that a part of the struct a."""
        if len(path) > 1 and path[0] in self.tables and path[1] in self._index(path[0]):
            return self._index(path[0])[path[1]]
        for names in (self._index(None), self.aliases):
            if path[0] in names:
                return names[path[0]]
        # A table's name alone is its whole row, which hides any outer column of that name.
        if self.outer is None or (len(path) == 1 and path[0] in self.tables):
            return None
        return self.outer.find(path)

    def resolve(self, path: Sequence[str]) -> Taint:
        found = self.find(path)
        if found is None:
            raise Untraceable
        return found

    def _index(self, table: str | None) -> dict[str, Taint]:
        if table not in self._indexes:
            self._indexes[table] = by_name(self.fields if table is None else self.tables[table])
        return self._indexes[table]


def by_name(fields: Fields) -> dict[str, Taint]:
    index = dict(fields)
    if len(index) == len(fields):
        return index
    merged: dict[str, Taint] = defaultdict(frozenset)
    for name, carries in fields:
        merged[name] |= carries
    return dict(merged)
