"""What a change did to a file of tests. Adding is free; anything else needs a reason."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bcrew_engine.work.ports import Change

_COLLECTED = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$")
_CHECKING = re.compile("assert|raises|warns|check|expect|verify|validate|fail", re.IGNORECASE)
_AFFECTS_OTHERS = re.compile(r"pytestmark|autouse|__test__|\.(?:set_?up|tear_?down)", re.IGNORECASE)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Edit:
    """Tests are named as pytest names them, and only in Python."""

    path: str
    added: Sequence[str] = ()
    changed: Sequence[str] = ()
    removed: Sequence[str] = ()
    hollow: Sequence[str] = ()
    """Added or changed, and checking nothing."""
    disturbed: bool = False
    """Something that the tests already there may rely on is different."""


@dataclass
class _Outline:
    tests: dict[str, _Function] = field(default_factory=dict)
    rest: dict[str, list[str]] = field(default_factory=dict)
    """The other statements, by the name that they bind. Those that bind none are under ""."""

    def add(self, body: Sequence[ast.stmt], prefix: str = "") -> None:
        for node in body:
            if isinstance(node, _Function) and _is_test(node):
                self.tests[prefix + node.name] = node
            elif isinstance(node, ast.ClassDef) and (node.name.startswith("Test") or node.bases):
                header = " ".join(map(ast.unparse, [*node.decorator_list, *node.bases]))
                self.rest.setdefault(prefix + node.name, []).append(header)
                self.add(node.body, f"{prefix}{node.name}::")
            else:
                for name, text in _bindings(node):
                    self.rest.setdefault(name and prefix + name, []).append(text)


def edit_of(change: Change) -> Edit:
    path = change.path
    before, after = (_outline(path, text) for text in (change.before, change.after))
    if before is None or after is None:
        removed = [path] if change.after is None else []
        return Edit(path, removed=removed, disturbed=not _only_added_to(change))
    old, new = before.tests, after.tests
    added = [name for name in new if name not in old]
    changed = [name for name in new if name in old and ast.dump(new[name]) != ast.dump(old[name])]
    return Edit(
        path,
        added=[f"{path}::{name}" for name in added],
        changed=[f"{path}::{name}" for name in changed],
        removed=[f"{path}::{name}" for name in old if name not in new],
        hollow=[f"{path}::{name}" for name in added + changed if not _checks(new[name])],
        disturbed=bool(old or before.rest) and _disturbs(before, after),
    )


def _outline(path: str, text: str | None) -> _Outline | None:
    if not _COLLECTED.search(path):
        return None
    outline = _Outline()
    try:
        outline.add(ast.parse(text or "").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return outline


def _only_added_to(change: Change) -> bool:
    if change.before is None:
        return True
    remaining = iter((change.after or "").splitlines())
    return all(it in remaining for it in change.before.splitlines())


def _disturbs(before: _Outline, after: _Outline) -> bool:
    if any(after.rest.get(name) != texts for name, texts in before.rest.items()):
        return True
    fresh = {name: texts for name, texts in after.rest.items() if name not in before.rest}
    # What a new class holds reaches no test that was there before.
    shared = (name for name in fresh if "::" not in name or name.split("::")[0] not in fresh)
    return any(
        not name
        or name in before.tests
        or _AFFECTS_OTHERS.search(f".{name.split('::')[-1]} {fresh[name]}")
        for name in shared
    )


def _bindings(node: ast.stmt) -> Iterator[tuple[str, str]]:
    match node:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            source = getattr(node, "module", "")
            yield from ((it.asname or it.name, f"{source} {it.name}") for it in names)
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name, ast.unparse(node)
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            yield name, ast.unparse(node)
        case ast.Expr(value=ast.Constant()) | ast.Pass():
            pass
        case _:
            yield "", ast.unparse(node)


def _is_test(function: _Function) -> bool:
    decorators = " ".join(ast.unparse(it).split("(")[0] for it in function.decorator_list)
    return function.name.startswith("test") and "fixture" not in decorators


def _checks(function: _Function) -> bool:
    """A file that cannot be imported yet fails whatever is in it, so the run cannot tell."""
    for node in (node for statement in function.body for node in ast.walk(statement)):
        if isinstance(node, ast.Assert) and _varies(node.test):
            return True
        if isinstance(node, ast.Call) and _CHECKING.search(ast.unparse(node.func)):
            return True
    return False


def _varies(expression: ast.expr) -> bool:
    return any(isinstance(node, ast.Name) for node in ast.walk(expression))
