"""Lets two versions' rows be recognised although their columns differ, or each file stamps or numbers its rows anew."""

import numpy as np

from lastgood.tables.profiles.names import is_of_the_export
from lastgood.tables.profiles.samples import LOOK, Sample, is_among, looks_of


def aligned(old: Sample, new: Sample) -> tuple[Sample, Sample]:
    """With looks from just the columns that can be compared. Thinned samples hold other rows, so they stay as they are."""
    if old.halvings or new.halvings or not len(old):
        return old, new
    if old.columns == new.columns and is_among(old.looks, new.looks).all():
        return old, new
    shared = [name for name, kind in new.kinds.items() if old.kinds.get(name) == kind]
    names = [name for name in shared if not _is_of_the_file(old, new, name)]
    if names == list(old.kinds) == list(new.kinds):
        return old, new
    looks = looks_of([old, new], names)
    parts = looks[: len(old)], looks[len(old) :]
    if len(np.unique(parts[0])) < 0.7 * len(old):
        # Too little is left to tell rows apart.
        return old, new
    old, new = (
        Sample(each.table.set_column(each.table.schema.get_field_index(LOOK), LOOK, [own]), each.columns, 0)
        for each, own in zip((old, new), parts, strict=True)
    )
    return old, new


def _is_of_the_file(old: Sample, new: Sample, name: str) -> bool:
    if new.kinds[name] == "date" or is_of_the_export(name):
        return all(len(each.labels(name)[0]) == 1 for each in (old, new))
    return old.is_row_number(name) and new.is_row_number(name)
