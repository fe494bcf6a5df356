"""Why a node's compiled SQL wouldn't keep giving what dbt gives."""

import re

from lastgood.cli.dbt import spines
from lastgood.cli.dbt.files import is_file_read
from lastgood.cli.dbt.project import LeftOut, Manifest, Node, Project
from lastgood.reader.columns import folded

_JINJA = re.compile(r"\{#.*?#\}|(\{\{.*?\}\}|\{%.*?%\})", re.DOTALL)
_CLOCK = re.compile(r"\b(run_started_at|invocation_id|(datetime|date)\.(now|utcnow|today))\b")
_ASKS_FOR_ROWS = re.compile(r"\b(run_query|statement|adapter\.execute)\s*\(")
_ASKS_FOR_TABLES = re.compile(
    r"\b(get_columns_in_relation|get_column_schema_from_query|(get|load)_relation)\s*\("
)
_CHANGES_NO_ROW = re.compile(
    r"\s*(grant|revoke|analyze|vacuum|checkpoint|comment\s+on|create\s+(unique\s+)?index|select"
    r"|copy\s+(\{\{[^}]*\}\}|\([^;]*\))\s+to|alter\s+table\b[^;]*\badd\s+(primary\s+key|constraint))\b[^;]*;?\s*",
    re.IGNORECASE,
)


def require_same_result(node: Node, project: Project) -> None:
    for reason in (
        _of_kind(node),
        _of_hooks(node, project),
        _of_engine(node, project),
        _of_jinja(node, project),
    ):
        if reason:
            raise LeftOut(reason)


def require_own_file(node: Node, project: Project) -> None:
    location = node.location or ""
    if not is_file_read(location):
        raise LeftOut("It isn't a CSV, Parquet or JSON file.")
    for model in project.manifest.of_type("model"):
        if model.written_file and re.search(rf"['/]{re.escape(model.written_file)}['/]", location):
            raise LeftOut(f"It is written by {model.label}. Read that with ref().")


def _of_kind(node: Node) -> str | None:
    materialized = node.config.materialized
    if node.resource_type == "snapshot":
        return "A snapshot keeps history, which no query can give again. A pipeline's target can keep it."
    if node.language != "sql":
        return (
            f"It is a {node.language.capitalize()} model, and a view is SQL. A project's step can run Python."
        )
    if materialized == "incremental" and not node.config.full_refresh:
        return (
            "It is incremental, so it can hold rows that its inputs have lost or changed. "
            "If a full refresh gives the same, materialize it as a table."
        )
    if node.written_file and not _is_plain_parquet(node):
        return "It is an external file, whose types are guessed as it is read back. Make it one Parquet file, or a table."
    if node.resource_type == "model" and materialized not in ("view", "table", "incremental", "external"):
        return f"It is materialized as {materialized}, which may not store what its query gives."
    if any(each.startswith("function.") for each in node.depends_on.nodes):
        return "It calls one of the project's functions. Make that a dbt macro."
    return None


def _is_plain_parquet(model: Node) -> bool:
    has_other_options = re.search("(?i)partition_by|csv|json|delimiter", str(model.config.options))
    is_parquet = (model.config.format or model.written_file or "").lower().endswith("parquet")
    return is_parquet and not has_other_options


def _of_hooks(node: Node, project: Project) -> str | None:
    if node.config.sql_header:
        return "It has a sql_header, and a view is one query."
    for hook in (*node.config.pre_hooks, *node.config.post_hooks):
        if hook.sql.strip() and not _CHANGES_NO_ROW.fullmatch(hook.sql):
            return f"It has a hook that may change rows: {' '.join(hook.sql.split())[:100]}"
    if {node.relation[2], folded(node.name)} & project.changed_by_hooks:
        return "Another model's hook, or one at a run's start or end, changes it."
    return None


def _of_engine(node: Node, project: Project) -> str | None:
    if project.is_on_duckdb or node.resource_type == "seed":
        return None
    return (
        f"Its SQL is for {project.manifest.metadata.adapter_type}, and could give other values on DuckDB. "
        "Compile the project with dbt-duckdb."
    )


def _of_jinja(node: Node, project: Project) -> str | None:
    jinja = _jinja_behind(node, project.manifest)
    if found := _CLOCK.search(jinja):
        return (
            f"It uses {found[1]}, which would stay as it was at `dbt compile`. Use SQL, such as current_date."
        )
    if _ASKS_FOR_ROWS.search(jinja):
        return "Its Jinja runs a query, whose answer would stay as it was at `dbt compile`. Write the values out."
    if _ASKS_FOR_TABLES.search(jinja) and not project.has_run(node):
        return "Its Jinja looks at tables, which dbt may not have built yet. Run `dbt build`, then `dbt compile`."
    return None


def _jinja_behind(node: Node, manifest: Manifest) -> str:
    """Its own, and that of its macros and ephemeral models. A run adds macros to `depends_on` that it doesn't call."""
    arguments = str(node.test_metadata.kwargs) if node.test_metadata else ""
    jinja, listed, followed = _jinja_in(node.raw_code + arguments), set(node.depends_on.macros), set[str]()
    # It looks at the model's own table, and is false for any model that is carried over.
    followed.add("macro.dbt.is_incremental")
    if spines.COMPILED.search(node.compiled_code or ""):
        followed |= spines.MACROS
    while called := [
        id_
        for id_ in listed & manifest.macros.keys() - followed
        if manifest.macros[id_].name.rpartition("__")[2] in jinja
    ]:
        followed.update(called)
        for macro in (manifest.macros[id_] for id_ in called):
            jinja += _jinja_in(macro.macro_sql)
            listed.update(macro.depends_on.macros)
    inlined = (manifest.nodes[each] for each in node.depends_on.nodes if each in manifest.nodes)
    return jinja + "".join(_jinja_behind(each, manifest) for each in inlined if each.is_ephemeral)


def _jinja_in(text: str) -> str:
    return "".join(_JINJA.findall(text))
