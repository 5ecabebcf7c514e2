"""Tests and their parametrised cases, as a run names them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from bcrew_engine.builder.contracts import Outcome

Outcomes = Mapping[str, Outcome]


def function_of(case: str) -> str:
    return re.sub(r"(\.py::[\w:]+)\[.*\]$", r"\1", case, flags=re.DOTALL)


def is_among(case: str, tests: Iterable[str]) -> bool:
    # A runner's paths may start below the repository's root.
    name = function_of(case)
    return any(test == name or test.endswith(f"/{name}") for test in tests)


def cases_of(test: str, outcomes: Outcomes) -> dict[str, Outcome]:
    """A test's parametrised cases, or else its file, if that could not be loaded."""
    cases = {name: it for name, it in outcomes.items() if is_among(name, [test])}
    file = test.split("::")[0]
    return cases or {name: it for name, it in outcomes.items() if is_among(name, [file])}


def tally(test: str, outcomes: Outcomes) -> Counter[Outcome]:
    return Counter(cases_of(test, outcomes).values())


def unknown(written: Sequence[str], outcomes: Outcomes, known: Outcomes) -> list[str]:
    """The new tests that only the run shows."""
    old = set(map(function_of, known))
    ran = (function_of(name) for name, it in outcomes.items() if it not in ("unloaded", "broken"))
    # Outside Python, the tests in a file that cannot be loaded have no names yet.
    return [it for it in ran if it not in old and not is_among(it, written)] + [
        name
        for name, it in outcomes.items()
        if it == "unloaded" and not name.endswith(".py") and known.get(name) != it
    ]


def turned(outcomes: Outcomes, known: Outcomes) -> list[str]:
    """The tests that fail in more cases than they did."""
    before, after = _by_function(known), _by_function(outcomes)
    return [name for name, it in after.items() if it["failed"] > before[name]["failed"]]


def lost(outcomes: Outcomes, known: Outcomes) -> list[str]:
    """What passed and no longer does. An id may vary by run, so cases that are gone are counted."""
    before, after = _by_function(known), _by_function(outcomes)

    def still_passes(case: str) -> bool:
        if case in outcomes:
            return outcomes[case] == "passed"
        then, now = before[function_of(case)], after[function_of(case)]
        return now["passed"] >= then["passed"] and set(now - then) <= {"passed"}

    return [case for case, was in known.items() if was == "passed" and not still_passes(case)]


def _by_function(outcomes: Outcomes) -> defaultdict[str, Counter[Outcome]]:
    tallies: defaultdict[str, Counter[Outcome]] = defaultdict(Counter)
    for case, outcome in outcomes.items():
        tallies[function_of(case)][outcome] += 1
    return tallies
