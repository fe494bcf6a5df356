"""What a person must know after an import: all that was left out, with the reason, and what to do before `apply`."""

import re
from collections.abc import Iterator

from lastgood.chassis.words import counted
from lastgood.cli.dbt.project import Named, Node, Project
from lastgood.cli.dbt.translation import Translation
from lastgood.cli.terminal import printable
from lastgood.tables.sql.stability import query_is_stable

_NO_COUNTERPART = {
    "analysis": "dbt doesn't build it either.",
    "operation": "A hook at a run's start or end isn't run, so nothing that it changes is changed here.",
    "unit_test": "It tests SQL on made-up rows, and a check tests a load. Go on running it with dbt.",
    "function": "A view can call only DuckDB's own functions.",
    "exposure": "It describes something outside dbt.",
    "metric": "Write it as a KPI.",
    "semantic_model": "It belongs to the semantic layer, which isn't SQL.",
    "saved_query": "It belongs to the semantic layer, which isn't SQL.",
}

_MOVES = re.compile(
    r"(?i)\b(current_(date|time)|localtime|(now|today|age|\w*random\w*|uuid\w*|get_current_\w+)\s*\(|\w*sample\b)"
)


def report(project: Project, made: Translation) -> str:
    """It reads as text, and as Markdown."""
    counts = [
        counted(len(made.seeds), "seed"),
        counted(len(made.views), "view"),
        counted(sum(map(len, made.checks.values())), "check"),
    ]
    sections = {
        "Left out": [*_left_out(project, made)],
        "Tables that must be in the workspace": [
            f"{name}: for {_wanted(made.nodes[name], project)}" for name in made.sources
        ],
        "Carried over with a difference": [
            f"{node.label}: {each}"
            for name, node in made.nodes.items()
            for each in _differences(name, node, made)
        ],
    }
    lines = [f"Imported {counts[0]}, {counts[1]} and {counts[2]}."]
    for title, items in sections.items():
        lines += ["", f"{title}:", "", *(f"- {printable(each)}" for each in items)] if items else []
    return "\n".join(lines) + "\n"


def _wanted(source: Node, project: Project) -> str:
    if source.location:
        return f"{source.label}, which dbt reads from {' '.join(source.location.split())}"
    disabled = (one for versions in (project.manifest.disabled or {}).values() for one in versions)
    if any(each.resource_type == "seed" and each.name == source.table for each in disabled):
        return (
            f"{source.label}. To fill it from the seed {source.table}, enable that as you run `dbt compile`."
        )
    return source.label


def _left_out(project: Project, made: Translation) -> Iterator[str]:
    manifest = project.manifest
    for id_, reason in sorted(made.left_out.items()):
        yield f"{manifest.nodes[id_].label}: {reason}"
    others: list[Named] = [*manifest.of_type("analysis", "operation"), *manifest.beside_tables()]
    for each in others:
        yield f"{each.label}: {_NO_COUNTERPART[each.resource_type]}"
    for each in (one for versions in (manifest.disabled or {}).values() for one in versions):
        yield f"{each.label}: It is disabled."
    carried = {node.relation for node in made.nodes.values()}
    read = {id_ for node in manifest.nodes.values() for id_ in node.depends_on.nodes}
    for each in (*manifest.sources.values(), *(one for one in manifest.of_type("model") if one.is_ephemeral)):
        if each.unique_id not in read and each.relation not in carried:
            yield f"{each.label}: Nothing reads it."


def _differences(name: str, node: Node, made: Translation) -> Iterator[str]:
    if name != node.table:
        yield f"It is called {name}, since {node.table} is taken or can't be a name."
    if node.location and name not in made.sources:
        yield f"It is the seed {name}, with the rows that its file has now."
    if node.written_file:
        yield f"It is a view, and {node.written_file} isn't written."
    if name in made.differing:
        yield "On the seeds its values aren't dbt's, as where Lastgood keeps decimal places that dbt drops."
    if node.resource_type != "model" and name in made.views:
        yield "It is a view of a source that holds its text, since a load would change a name, a type or a row."
    if _MOVES.search(sql := made.views.get(name, "")) and not query_is_stable(sql):
        yield "It reads the clock or is random. It is rebuilt when an input changes, so give it a schedule."
    if node.config.pre_hooks or node.config.post_hooks or node.config.grants:
        yield "Its hooks and grants aren't run. They change no rows."
    if node.constraints or any(each.constraints for each in node.columns.values()):
        yield "Its constraints aren't enforced. Add them as checks."
    if any(isinstance(each, dict) and each.get("count") for each in (node.freshness or {}).values()):
        yield "Its freshness isn't carried over. Set expectEverySeconds in its guard."
