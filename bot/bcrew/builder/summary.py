"""The closing summary of a build: what its commits changed, and what the tests say of them."""

from collections import Counter

from bcrew.i18n import tr
from bcrew_adapters.workspace.records import Records
from bcrew_adapters.workspace.repository import Repository
from bcrew_engine.builder.contracts import Baseline, QaContract
from bcrew_engine.builder.state import Build


def summary(build: Build, repository: Repository, records: Records) -> str:
    tasks = build.plan.tasks if build.plan else ()
    finished = [
        (build.id, task.id, it.id)
        for task in tasks
        for it in task.subtasks
        if it.id in build.commits
    ]
    contracts = filter(None, (records.read(it, QaContract) for it in finished))
    amended = ", ".join(dict.fromkeys(it.test for one in contracts for it in one.amendments))
    attempts = build.attempts_in_all
    lines = (
        _files(build, repository),
        _tests(build, records),
        amended and tr("build.summary_amended", names=amended),
        tr("build.summary_attempts", count=attempts) if attempts else "",
        tr("build.summary_uncounted") if build.terms.external_implementer else "",
    )
    return "\n".join(filter(None, lines))


def _files(build: Build, repository: Repository) -> str:
    """Empty if the commits are gone, as they may be long after the build."""
    listed = repository.git.text("diff-tree", "-r", "--numstat", build.base, build.head)
    if not listed:
        return ""
    rows = [line.split("\t") for line in listed.splitlines()]
    added, removed = (sum(int(row[n]) for row in rows if row[n].isdigit()) for n in (0, 1))
    return tr("build.summary_files", files=len(rows), added=added, removed=removed)


def _tests(build: Build, records: Records) -> str:
    baseline = records.read((build.id,), Baseline)
    if not build.standard or not baseline:
        return ""
    if build.standard.outcomes is None:
        return tr("build.summary_exit_code")
    counts = Counter(build.standard.outcomes.values())
    passed, skipped = counts["passed"], counts["skipped"]
    return tr(
        "build.summary_tests",
        passed=passed,
        skipped=skipped,
        failed=counts.total() - passed - skipped,
        before=baseline.counts.get("passed", 0),
    )
