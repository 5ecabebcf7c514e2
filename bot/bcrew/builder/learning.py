"""`bcrew build learn`: from a build's contracts to the repository's knowledge."""

from collections.abc import Iterator

from bcrew.builder.building import Project
from bcrew_adapters.workspace.records import Records
from bcrew_engine.budget import Budget
from bcrew_engine.builder import assignments
from bcrew_engine.builder import contracts as c
from bcrew_engine.builder.bench import as_material
from bcrew_engine.builder.knowledge import as_text, merged
from bcrew_engine.builder.state import Build
from bcrew_engine.errors import BadInput

_TAUGHT_BY = (c.Breakdown, c.DesignBrief, c.DesignContract, c.QaContract, c.Setbacks)


async def learn(project: Project, records: Records, build: Build) -> c.Knowledge:
    """Returns what is new."""
    documents, file = records.documents, records.layout.knowledge
    old = documents.load(file, c.Knowledge) or c.Knowledge()
    found = {kind.kind: "\n".join(_contracts(records, build, kind)) for kind in _TAUGHT_BY}
    if not any(found.values()):
        raise BadInput("build.nothing_to_learn", id=build.id)
    outcome = f"{build.status} {build.reason}".strip()
    material = found | {"outcome": outcome, "known_already": as_text(old)}
    async with project.crew(build, Budget(), ["archivist"]) as crew:
        lessons = await crew.run(assignments.learn(build.id, material))
    # Read again, in case someone edited it meanwhile.
    old = documents.load(file, c.Knowledge) or c.Knowledge()
    whole = merged(old, lessons)
    if whole != old or not file.exists():
        documents.save(file, whole)
    return c.Knowledge(
        decisions=whole.decisions[len(old.decisions) :],
        pitfalls=whole.pitfalls[len(old.pitfalls) :],
    )


def _contracts(records: Records, build: Build, kind: type[c.Document]) -> Iterator[str]:
    layout = records.layout
    for file in layout.contracts_of(kind.kind, (build.id,)):
        place = file.parent.relative_to(layout.contracts).parts
        if contract := records.read(place, kind):
            yield f"{place[-1]} {as_material(contract, 'tree', 'output', 'seen_failing')}"
