"""A project's results go back with its tables, so that a step and its table never disagree."""

from collections.abc import Sequence

from lastgood.chassis.db.database import Reader, Row
from lastgood.run.projects.definition import Definition
from lastgood.run.projects.results import manifest_of, results_in
from lastgood.tables import versions
from lastgood.tables.publishing.owner import Restored
from lastgood.tables.publishing.rollbacks import beside
from lastgood.tables.versions import Version


async def results_with(db: Reader, project: Row, tables: Sequence[Version]) -> Restored:
    """Steps with no table go back with the first. A step keeps its result if its table stays, or if it had none then."""
    definition = Definition.model_validate(project.definition)
    steps = {table_id: name for name, table_id in definition.targets.items()}
    results = results_in((await versions.current(db, [project.id])).get(project.id))
    taken_from: list[Version] = []
    for table in tables:
        if table.asset_id in steps and (then := await beside(db, table, project.id)):
            tableless = () if taken_from else definition.by_name.keys() - definition.targets.keys()
            names = {steps[table.asset_id], *tableless}
            results |= {name: each for name, each in results_in(then).items() if name in names}
            taken_from.append(then)
    return Restored({project.id: manifest_of(results)}, taken_from) if taken_from else Restored()
