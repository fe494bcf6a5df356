"""Reads what we need of a dbt project: its manifest, two of its settings, and where its files are."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, ValidationError

from lastgood.cli.dbt.files import file_reads, path_in
from lastgood.cli.definitions.models import Refused
from lastgood.reader.columns import folded, free_name

_VERSIONS = ("11", "12")

_WRITES = re.compile(
    r"(?i)\b(?:update|delete\s+from|(?:insert|merge)\s+into|truncate(?:\s+table)?"
    r"|alter\s+table(?![^;]*?\badd\s+(?:primary\s+key|constraint)\b)"
    r"|or\s+(?:replace|ignore)\s+(?:into|table|view))\s+(\{\{.*?\}\}|[^\s(;]+)"
)

Relation = tuple[str, str, str]
"""A database, a schema and a table, in lower case."""


class LeftOut(Exception):
    """A seed, model or test can't be carried over. The message says why, and what would help."""


class Hook(BaseModel):
    sql: str


class Config(BaseModel):
    materialized: str = ""
    full_refresh: bool | None = None
    sql_header: str | None = None
    pre_hooks: list[Hook] = Field(default=[], alias="pre-hook")
    post_hooks: list[Hook] = Field(default=[], alias="post-hook")
    grants: dict[str, Any] = {}
    contract: dict[str, Any] = {}
    column_types: dict[str, str] = {}
    delimiter: str = ","
    fast: bool = True
    location: str | None = None
    format: str | None = None
    options: Any = None
    severity: str = "error"
    fail_calc: str = "count(*)"
    warn_if: str = "!= 0"
    error_if: str = "!= 0"
    limit: int | None = None


class DependsOn(BaseModel):
    nodes: list[str] = []
    macros: list[str] = []


class GenericTest(BaseModel):
    name: str
    kwargs: dict[str, Any] = {}


class DeclaredColumn(BaseModel):
    name: str
    description: str = ""
    data_type: str | None = None
    constraints: list[Any] = []


class Named(BaseModel):
    unique_id: str
    resource_type: str
    name: str

    @property
    def label(self) -> str:
        """As its author knows it, such as `model orders` or `source shop.orders`."""
        name = self.name if self.resource_type == "test" else self.unique_id.split(".", 2)[-1]
        return f"{self.resource_type.replace('_', ' ')} {name}"


class Node(Named):
    """A model, seed, snapshot, test, analysis, hook or source, or a file that SQL reads."""

    package_name: str
    original_file_path: str
    root_path: str | None = None
    database: str | None = None
    schema_name: str = Field(alias="schema")
    alias: str | None = None
    identifier: str | None = None
    source_name: str | None = None
    relation_name: str | None = None
    description: str = ""
    columns: dict[str, DeclaredColumn] = {}
    constraints: list[Any] = []
    freshness: dict[str, Any] | None = None
    language: str = "sql"
    raw_code: str = ""
    compiled_code: str | None = None
    compiled_path: str | None = None
    config: Config = Config()
    depends_on: DependsOn = DependsOn()
    test_metadata: GenericTest | None = None
    attached_node: str | None = None

    @property
    def table(self) -> str:
        return self.identifier or self.alias or self.name

    @property
    def relation(self) -> Relation:
        return folded(self.database or ""), folded(self.schema_name), folded(self.table)

    @property
    def is_ephemeral(self) -> bool:
        return self.config.materialized == "ephemeral"

    @property
    def location(self) -> str | None:
        """dbt-duckdb puts a source's `external_location`, such as a call of read_csv, in the place of its name."""
        is_outside = self.resource_type in ("source", "file") and re.search("['(]", self.relation_name or "")
        return self.relation_name if is_outside else None

    @property
    def written_file(self) -> str | None:
        """The name of an external model's file."""
        if self.config.materialized != "external":
            return None
        return Path(self.config.location or f"{self.table}.{self.config.format or 'parquet'}").name


class Macro(BaseModel):
    name: str
    macro_sql: str
    depends_on: DependsOn = DependsOn()


class Metadata(BaseModel):
    adapter_type: str | None = None
    project_name: str | None = None


class Manifest(BaseModel):
    metadata: Metadata
    nodes: dict[str, Node]
    sources: dict[str, Node] = {}
    macros: dict[str, Macro] = {}
    disabled: dict[str, list[Named]] | None = None
    unit_tests: dict[str, Named] = {}
    functions: dict[str, Named] = {}
    exposures: dict[str, Named] = {}
    metrics: dict[str, Named] = {}
    semantic_models: dict[str, Named] = {}
    saved_queries: dict[str, Named] = {}

    def of_type(self, *resource_types: str) -> list[Node]:
        return [each for _, each in sorted(self.nodes.items()) if each.resource_type in resource_types]

    def read_sources(self) -> list[Node]:
        read = {id_ for each in self.of_type("model", "snapshot", "test") for id_ in each.depends_on.nodes}
        return [each for id_, each in sorted(self.sources.items()) if id_ in read]

    def beside_tables(self) -> list[Named]:
        semantic = self.semantic_models | self.metrics | self.saved_queries
        return list((self.unit_tests | self.functions | self.exposures | semantic).values())


class Settings(BaseModel):
    packages: str = Field(default="dbt_packages", alias="packages-install-path")
    target: str = Field(default="target", alias="target-path")
    flags: dict[str, Any] | None = None


@dataclass(frozen=True)
class Project:
    folder: Path
    manifest: Manifest
    settings: Settings

    @property
    def is_on_duckdb(self) -> bool:
        return self.manifest.metadata.adapter_type == "duckdb"

    @cached_property
    def changed_by_hooks(self) -> set[str]:
        """The names of the tables that any hook writes to."""
        hooks = [each.compiled_code or each.raw_code for each in self.manifest.of_type("operation")]
        for node in self.manifest.nodes.values():
            hooks += [each.sql for each in (*node.config.pre_hooks, *node.config.post_hooks)]
        targets = (found[1] for hook in hooks for found in _WRITES.finditer(hook))
        return {folded(name) for each in targets for name in re.findall(r"\w+", each)[-1:]}

    @cached_property
    def located(self) -> dict[str, Node]:
        """The sources and files, by the SQL that stands for each."""
        return {
            each.location: each
            for each in (*self.manifest.of_type("file"), *self.manifest.read_sources())
            if each.location
        }

    def seed_file(self, seed: Node) -> Path:
        roots = [self.folder]
        if seed.package_name != self.manifest.metadata.project_name:
            roots = [self.folder / self.settings.packages / seed.package_name, Path(seed.root_path or "")]
        paths = [root / seed.original_file_path.replace("\\", "/") for root in roots]
        if found := next(filter(Path.is_file, paths), None):
            return found
        raise Refused(f"The file of {seed.label} is missing: {paths[0]}. Put it back, or compile again.")

    def has_run(self, node: Node) -> bool:
        """Whether dbt has run this very SQL. It keeps each statement that it ran under target/run."""
        _, _, path = (node.compiled_path or "").replace("\\", "/").partition("/compiled/")
        ran = self.folder / self.settings.target / "run" / path
        return ran.is_file() and squeezed(node.compiled_code or "") in squeezed(ran.read_text("utf-8"))


def squeezed(sql: str) -> str:
    return "".join(sql.split())


def read_project(folder: Path) -> Project:
    path = folder / "dbt_project.yml"
    try:
        settings = Settings.model_validate(yaml.safe_load(path.read_bytes()) if path.exists() else {})
    except (yaml.YAMLError, ValidationError):
        raise Refused(f"{path} isn't a dbt project's file. See what `dbt compile` says of it.") from None
    if "{" in settings.target:
        settings.target = "target"
    manifest = _read_manifest(folder / settings.target / "manifest.json")
    _require_compiled(manifest)
    _require_all_rows(folder / settings.target / "run_results.json")
    _add_files(manifest)
    return Project(folder, manifest, settings)


def _read_manifest(path: Path) -> Manifest:
    if not path.is_file():
        raise Refused(f"There is no {path}. Run `dbt compile` in the project's folder first.")
    try:
        stored = json.loads(path.read_bytes())
        schema = str(stored["metadata"]["dbt_schema_version"])
    except (ValueError, LookupError, TypeError):
        raise Refused(f"{path} is damaged, or isn't dbt's manifest. Run `dbt compile` again.") from None
    version = found[1] if (found := re.search(r"/manifest/v(\d+)\.json$", schema)) else repr(schema)
    if version not in _VERSIONS:
        raise Refused(
            f"The manifest is of version {version}, and only versions {' and '.join(_VERSIONS)} can be read. "
            "Compile the project with dbt 1.7 to 1.12."
        )
    try:
        return Manifest.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        where = " › ".join(map(str, fault["loc"]))
        raise Refused(f"{path} is damaged at {where}: {fault['msg']}. Run `dbt compile` again.") from None


def _require_compiled(manifest: Manifest) -> None:
    wanted = [each for each in manifest.of_type("model", "test") if not each.is_ephemeral]
    missing = [each.label for each in wanted if each.compiled_code is None and each.language == "sql"]
    if missing:
        state = "isn't compiled" if len(missing) == len(wanted) else "is compiled only in part"
        more = f" and {len(missing) - 3} more" if missing[3:] else ""
        raise Refused(
            f"The manifest {state}: it has no SQL for {', '.join(missing[:3])}{more}. "
            "Run `dbt compile`, with no --select."
        )


def _require_all_rows(path: Path) -> None:
    """These flags put a filter on every table in the compiled SQL."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        flags = json.loads(path.read_bytes())["args"]
        for flag in ("empty", "sample"):
            if flags.get(flag):
                raise Refused(
                    f"dbt last ran with --{flag}, so its SQL leaves rows out. Run `dbt compile` without it."
                )


def _add_files(manifest: Manifest) -> None:
    """A node for each file that SQL reads with no source. A source that is a file is never the table of its name."""
    tables = {each.relation for each in manifest.nodes.values()}
    for source in manifest.sources.values():
        if source.location and source.relation in tables:
            source.schema_name += "_file"
    known, names = {each.location for each in manifest.read_sources()}, list[str]()
    for reader in manifest.of_type("model", "test"):
        sql = (reader.compiled_code or "") if reader.language == "sql" else ""
        for location in (sql[each] for each in file_reads(sql)):
            if location in known:
                continue
            path = path_in(location)
            known.add(location)
            stem = re.sub(r"[\W_]+", "_", path.name.partition(".")[0]).strip("_") or path.parent.name
            names.append(name := free_name(f"{stem}_file", names))
            id_ = f"file.{len(names)}.{path}"
            manifest.nodes[id_] = Node(
                unique_id=id_,
                resource_type="file",
                name=name,
                package_name=reader.package_name,
                original_file_path=str(path),
                database=reader.database,
                schema="file",
                relation_name=location,
            )
