"""What the Architect, QA and the Implementer are asked, and how their answers become contracts."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from bcrew_engine import forms as f
from bcrew_engine.builder import contracts as c
from bcrew_engine.builder.plan import read_paths
from bcrew_engine.builder.planning import TEXTS
from bcrew_engine.builder.prompts import READING, WRITING, Job
from bcrew_engine.builder.scope import is_all_tests
from bcrew_engine.errors import InvalidReply
from bcrew_engine.text import printable

Material = Mapping[str, str]
Design = tuple[c.DesignBrief, c.DesignContract]
Testing = tuple[tuple[c.Promise, ...], tuple[c.Amendment, ...]]

_MOST_INVARIANTS = 8

_DESIGN = """\
Design the task. approach: a short paragraph. decisions: your choices, each with its reason. \
interfaces: the exact signatures. files: all that the Implementer may change, within the agreed \
paths. invariants: rules that must hold after every subtask, the first included. command: a shell \
command that changes no file and exits 0 only if the rule holds, or empty if you must review it.\
"""
_TEST = """\
Write tests for the current subtask, and no other file: no code, conftest.py or configuration. \
Run without the implementation, each new test must fail; an older one that you adapt may pass. \
Never skip or remove one. tests: each new one's name, and what it checks. amendments: each test \
that you changed, with the reason; give the file's path for any other change but an addition at \
its end.\
"""
_IMPLEMENT = """\
Write the code for the current subtask, so that its tests pass and no other breaks. Change only \
the design's files. Leave the tests, their configuration and the test runner alone. The tests are \
run when you finish. Nothing is left of a rejected attempt, so make the whole change.\
"""
_REVIEW = """\
Review the diff against each invariant. evidence: the code that keeps or breaks the rule. holds: \
true only if you saw that it does.\
"""


def designing(
    material: Material, earlier: c.DesignContract | None, guarded: Callable[[str], bool]
) -> Job[Design]:
    answer = {
        "approach": f.STRING,
        "decisions": TEXTS,
        "interfaces": TEXTS,
        "files": TEXTS,
        "invariants": f.array_of(f.object_of(rule=f.STRING, command=f.STRING)),
    }
    return Job("architect", _DESIGN, material, answer, partial(_design, earlier, guarded), READING)


def testing(material: Material) -> Job[Testing]:
    answer = {
        "tests": f.array_of(f.object_of(test=f.STRING, checks=f.STRING)),
        "amendments": f.array_of(f.object_of(test=f.STRING, reason=f.STRING)),
    }
    return Job("qa", _TEST, material, answer, _testing, WRITING)


def implementing(material: Material) -> Job[str]:
    def summary(fields: f.Fields) -> str:
        return f.line(fields.get("summary"))

    return Job("implementer", _IMPLEMENT, material, {"summary": f.STRING}, summary, WRITING)


def reviewing(material: Material, invariants: Sequence[c.Invariant]) -> Job[list[c.Finding]]:
    verdict = f.object_of(evidence=f.STRING, holds={"type": "boolean"})
    answer = {invariant.id.lower(): verdict for invariant in invariants}
    rules = "\n".join(f"{it.id.lower()}: {it.rule}" for it in invariants)
    read = partial(_findings, invariants)
    return Job("architect", _REVIEW, {"invariants": rules, **material}, answer, read, READING)


def _design(
    earlier: c.DesignContract | None, guarded: Callable[[str], bool], fields: f.Fields
) -> Design:
    if not (approach := f.line(fields.get("approach"), 3_000)):
        raise InvalidReply("the approach is empty")
    files = read_paths(fields.get("files"))
    if refused := ", ".join(filter(guarded, files)):
        raise InvalidReply(
            f"no file that configures or shadows the test runner can be used: {refused}"
        )
    if all(map(is_all_tests, files)):
        raise InvalidReply(
            "those files are all named like tests, which the Implementer cannot change"
        )
    entries = [f.fields_of(it) or {"rule": it} for it in f.items(fields.get("invariants"))]
    ruled = [entry for entry in entries if f.line(entry.get("rule"))]
    if len(ruled) > _MOST_INVARIANTS:
        raise InvalidReply(f"a design has at most {_MOST_INVARIANTS} invariants")
    invariants = tuple(_invariant(f"I{n}", entry) for n, entry in enumerate(ruled, 1))
    kept = {(it.rule, it.command) for it in invariants}
    old = earlier.withdrawn + earlier.invariants if earlier else ()
    brief = c.DesignBrief(approach=approach, decisions=f.lines(fields.get("decisions"), 12))
    return brief, c.DesignContract(
        interfaces=f.lines(fields.get("interfaces"), 40),
        files=files,
        invariants=invariants,
        withdrawn=tuple(it for it in old if (it.rule, it.command) not in kept),
    )


def _invariant(invariant_id: str, fields: f.Fields) -> c.Invariant:
    command = fields.get("command")
    command = printable(command).strip() if isinstance(command, str) else ""
    return c.Invariant(id=invariant_id, rule=f.line(fields.get("rule")), command=command)


def _testing(fields: f.Fields) -> Testing:
    promises = _pairs(fields.get("tests"), "checks")
    amendments = _pairs(fields.get("amendments"), "reason")
    return (
        tuple(c.Promise(test=test, checks=checks) for test, checks in promises),
        tuple(c.Amendment(test=test, reason=reason) for test, reason in amendments if reason),
    )


def _pairs(value: object, second: str) -> list[tuple[str, str]]:
    entries = map(f.fields_of, f.items(value))
    return [(test, f.line(it.get(second))) for it in entries if (test := f.line(it.get("test")))]


def _findings(invariants: Sequence[c.Invariant], fields: f.Fields) -> list[c.Finding]:
    findings = []
    for invariant in invariants:
        verdict = f.fields_of(fields.get(invariant.id.lower()))
        holds, evidence = verdict.get("holds"), f.line(verdict.get("evidence"), 800)
        if not isinstance(holds, bool) or not evidence:
            raise InvalidReply(f"{invariant.id.lower()} needs evidence, and holds as true or false")
        findings.append(
            c.Finding(invariant=invariant.id, holds=holds, by="review", detail=evidence)
        )
    return findings
