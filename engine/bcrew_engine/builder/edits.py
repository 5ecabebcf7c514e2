"""Works out how a test file was changed. QA may add tests, but any other change needs a reason."""

import ast
import builtins
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bcrew_engine.builder.ports import FileChange

_COLLECTED = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$")
_CHECKING = re.compile("assert|raises|warns|check|expect|verify|validate|fail", re.IGNORECASE)
_AFFECTS_OTHERS = re.compile(r"pytestmark|autouse|__test__|\.(?:set_?up|tear_?down)", re.IGNORECASE)
_ALWAYS_THERE = {"pytest", *sys.stdlib_module_names}
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class EditedTests:
    """Tests are named as pytest names them. Individual tests are found only in Python files."""

    path: str
    added: Sequence[str] = ()
    changed: Sequence[str] = ()
    removed: Sequence[str] = ()
    without_assertion: Sequence[str] = ()
    """Added or changed tests that check nothing."""
    unrelated_to_imports: Sequence[str] = ()
    """Added or changed tests that use no newly imported name, so they do not need the new code."""
    affects_old_tests: bool = False
    """Something that existing tests may rely on has changed, such as a helper or a fixture."""


@dataclass
class _ParsedTests:
    tests: dict[str, _Function] = field(default_factory=dict)
    rest: dict[str, list[str]] = field(default_factory=dict)
    """The other statements, by the name that they bind. Those that bind none are under ""."""
    imports: set[tuple[str, str]] = field(default_factory=set)
    """Each imported name with its source, except those from pytest or the standard library."""

    def add(self, body: Sequence[ast.stmt], prefix: str = "") -> None:
        for node in body:
            if isinstance(node, _Function) and _is_test(node):
                self.tests[prefix + node.name] = node
            elif isinstance(node, ast.ClassDef) and (node.name.startswith("Test") or node.bases):
                header = " ".join(map(ast.unparse, [*node.decorator_list, *node.bases]))
                self.rest.setdefault(prefix + node.name, []).append(header)
                self.add(node.body, f"{prefix}{node.name}::")
            else:
                self.add_other(node, prefix)

    def add_other(self, node: ast.stmt, prefix: str = "") -> None:
        for name, text in _bindings(node):
            self.rest.setdefault(name and prefix + name, []).append(text)
            imported = isinstance(node, ast.Import | ast.ImportFrom)
            if imported and text.split()[0].split(".")[0] not in _ALWAYS_THERE:
                self.imports.add((name.split(".")[0], text))

    def reach(self, test: str) -> set[str]:
        """Returns the identifiers in a test, its class, and the helpers and fixtures they use."""
        group = test.split("::")[0]
        texts = [ast.unparse(self.tests[test])]
        texts += [
            it for name in self.rest if name.split("::")[0] == group for it in self.rest[name]
        ]
        words: set[str] = set()
        while texts:
            new = set(re.findall(r"\w+", texts.pop())) - words
            words |= new
            texts += [text for word in new for text in self.rest.get(word, ())]
        return words


def edit_of(change: FileChange) -> EditedTests:
    path = change.path
    before, after = (_parse(path, text) for text in (change.before, change.after))
    if before is None or after is None or (change.after is None and not before.tests):
        removed = [path] if change.after is None else []
        return EditedTests(path, removed=removed, affects_old_tests=not _only_appended_to(change))
    old, new = before.tests, after.tests
    added = [name for name in new if name not in old]
    changed = [name for name in new if name in old and ast.dump(new[name]) != ast.dump(old[name])]
    imported = {name for name, _ in after.imports - before.imports}
    judged = added + changed if imported and "*" not in imported else []
    return EditedTests(
        path,
        added=[f"{path}::{name}" for name in added],
        changed=[f"{path}::{name}" for name in changed],
        removed=[f"{path}::{name}" for name in old if name not in new],
        without_assertion=[f"{path}::{name}" for name in added + changed if not _checks(new[name])],
        unrelated_to_imports=[
            f"{path}::{name}" for name in judged if not imported & after.reach(name)
        ],
        affects_old_tests=change.before is not None and _affects_old_tests(before, after),
    )


def _parse(path: str, text: str | None) -> _ParsedTests | None:
    if not path.endswith(".py"):
        return None
    try:
        body = ast.parse(text or "").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    parsed = _ParsedTests()
    if _COLLECTED.search(path):
        parsed.add(body)
    else:
        for node in body:
            parsed.add_other(node)
    return parsed


def _only_appended_to(change: FileChange) -> bool:
    """Only appending is safe: a line inserted elsewhere could be a `return` or open a comment."""
    before = (change.before or "").splitlines()
    return (change.after or "").splitlines()[: len(before)] == before


def _affects_old_tests(before: _ParsedTests, after: _ParsedTests) -> bool:
    if any(after.rest.get(name) != texts for name, texts in before.rest.items()):
        return True
    fresh = {name: texts for name, texts in after.rest.items() if name not in before.rest}
    # The members of a new class cannot affect existing tests.
    shared = (name for name in fresh if "::" not in name or name.split("::")[0] not in fresh)
    return any(
        not name
        or name in before.tests
        or hasattr(builtins, name)
        or _AFFECTS_OTHERS.search(f".{name.split('::')[-1]} {fresh[name]}")
        for name in shared
    )


def _bindings(node: ast.stmt) -> Iterator[tuple[str, str]]:
    match node:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            source = getattr(node, "module", None) or ""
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
    """Whether it asserts anything. A run cannot show that if the file fails on import."""
    for node in (node for statement in function.body for node in ast.walk(statement)):
        if isinstance(node, ast.Assert) and _varies(node.test):
            return True
        if isinstance(node, ast.Call) and _CHECKING.search(ast.unparse(node.func)):
            return True
    return False


def _varies(expression: ast.expr) -> bool:
    return any(isinstance(node, ast.Name) for node in ast.walk(expression))
