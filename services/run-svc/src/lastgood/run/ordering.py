"""The order in which steps or nodes run."""

from collections.abc import Mapping
from graphlib import TopologicalSorter


def ordered(needs: Mapping[str, set[str]]) -> list[str]:
    """Each after those that it needs, and otherwise as written. Raises CycleError."""
    TopologicalSorter(needs).prepare()
    done: dict[str, None] = {}
    while len(done) < len(needs):
        done[next(each for each in needs if each not in done and needs[each] <= done.keys())] = None
    return list(done)
