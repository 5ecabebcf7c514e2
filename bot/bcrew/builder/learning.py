"""`bcrew build learn`: adds the lessons in a build's contracts to `knowledge.yaml`."""

from collections.abc import Iterator

from bcrew.builder.building import Project
from bcrew_adapters.workspace.records import Records
from bcrew_engine.budget import Budget
from bcrew_engine.builder import assignments
from bcrew_engine.builder import contracts as c
from bcrew_engine.builder.context import as_material
from bcrew_engine.builder.contracts import as_text, merged
from bcrew_engine.builder.state import Build
from bcrew_engine.errors import BadInput

_SOURCES = (c.TaskBreakdown, c.DesignBrief, c.DesignContract, c.QaContract, c.FailedAttempts)


async def learn(project: Project, records: Records, build: Build) -> c.Knowledge:
    """Returns the lessons that were added."""
    storage, file = records.storage, records.layout.knowledge
    old = storage.load(file, c.Knowledge) or c.Knowledge()
    found = {kind.kind: "\n".join(_contracts(records, build, kind)) for kind in _SOURCES}
    if not any(found.values()):
        raise BadInput("build.nothing_to_learn", id=build.id)
    outcome = f"{build.status} {build.reason}".strip()
    material = found | {"outcome": outcome, "known_already": as_text(old)}
    async with project.role_runner(build, Budget(), ["archivist"]) as roles:
        lessons = await roles.run(assignments.learn(build.id, material))
    # Read again, in case someone edited it meanwhile.
    old = storage.load(file, c.Knowledge) or c.Knowledge()
    whole = merged(old, lessons)
    if whole != old or not file.exists():
        storage.save(file, whole)
    return c.Knowledge(
        decisions=whole.decisions[len(old.decisions) :],
        pitfalls=whole.pitfalls[len(old.pitfalls) :],
    )


def _contracts(records: Records, build: Build, kind: type[c.StoredFile]) -> Iterator[str]:
    layout = records.layout
    for file in layout.contracts_of(kind.kind, (build.id,)):
        id_path = file.parent.relative_to(layout.contracts).parts
        if contract := records.read(id_path, kind):
            yield f"{id_path[-1]} {as_material(contract, 'tree', 'output', 'seen_failing')}"
