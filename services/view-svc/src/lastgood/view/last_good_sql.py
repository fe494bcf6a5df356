"""The SQL that a view's or a KPI's version was built with."""

from lastgood.tables.sql.parsing import tables_in
from lastgood.tables.versions import Manifest


async def sql_and_inputs(built: Manifest) -> tuple[str, dict[str, str]]:
    """A build's inputs are in the order in which its SQL names them."""
    sql = built.details["sql"]
    names = await tables_in(sql)
    return sql, {name: origin.id for name, origin in zip(names, built.provenance.inputs, strict=False)}
