"""Works out how a test file was changed. QA may add tests, but any other change needs a reason."""

import ast
import builtins
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from bcrew_engine.builder.ports import FileChange

_COLLECTED = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$")
_CHECKING = re.compile("assert|raises|warns|check|expect|verify|validate|fail", re.IGNORECASE)
_AFFECTS_OTHERS = re.compile(r"pytestmark|autouse|__test__|\.(?:set_?up|tear_?down)", re.IGNORECASE)
_ALWAYS_THERE = {"pytest", *sys.stdlib_module_names}
# The first line of a test outside Python: `it("adds", …` or `func TestAdd(`.
_TEST_START = re.compile(
    r"""\s*(?:(?:it|test|specify)(?:\.\w+)*[ (]\s*(["'`])(?P<title>.+?)\1"""
    r"|(?:\w+ )*(?:func|fn|fun|function|def|void) (?P<name>\w+))"
)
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
    to_explain: Mapping[str, str] = field(default_factory=dict)
    """The changed lines of each old test, helper, fixture or constant, by `path::name`.

    Changes that belong to nothing with a name are under the path alone.
    """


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
        return EditedTests(path, removed=removed, to_explain=_changed_text(change))
    old, new = before.tests, after.tests
    added = [name for name in new if name not in old]
    changed = [name for name in new if name in old and ast.dump(new[name]) != ast.dump(old[name])]
    imported = {name for name, _ in after.imports - before.imports}
    judged = added + changed if imported and "*" not in imported else []
    versions = {it: ([ast.unparse(old[it])], [ast.unparse(new[it])]) for it in changed}
    if change.before is not None:
        for name in _changed_support(before, after):
            versions.setdefault(name, (before.rest.get(name, []), after.rest.get(name, [])))
    return EditedTests(
        path,
        added=[f"{path}::{name}" for name in added],
        changed=[f"{path}::{name}" for name in changed],
        removed=[f"{path}::{name}" for name in old if name not in new],
        without_assertion=[f"{path}::{name}" for name in added + changed if not _checks(new[name])],
        unrelated_to_imports=[
            f"{path}::{name}" for name in judged if not imported & after.reach(name)
        ],
        to_explain={_named(path, name): _difference(*it) for name, it in versions.items()},
    )


def has_same_code(change: FileChange) -> bool:
    """Whether only the comments, docstrings or layout of a Python file were changed."""
    if not change.path.endswith(".py") or change.before is None or change.after is None:
        return False
    try:
        return _code_of(change.before) == _code_of(change.after)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _module(text: str) -> ast.Module:
    """From bytes, so that a byte-order mark or a `coding:` comment means what it does in a run."""
    return ast.parse(text.encode())


def _code_of(text: str) -> str:
    module = _module(text)
    for node in ast.walk(module):
        if (
            isinstance(node, ast.Module | ast.ClassDef | _Function)
            and ast.get_docstring(node) is not None
        ):
            del node.body[0]
    return ast.dump(module)


def _parse(path: str, text: str | None) -> _ParsedTests | None:
    if not path.endswith(".py"):
        return None
    try:
        body = _module(text or "").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    parsed = _ParsedTests()
    if _COLLECTED.search(path):
        parsed.add(body)
    else:
        for node in body:
            parsed.add_other(node)
    return parsed


def _named(path: str, name: str) -> str:
    return f"{path}::{name}" if name else path


def _hunks(before: Sequence[str], after: Sequence[str]) -> list[tuple[range, Sequence[str]]]:
    """The numbers of the old lines that each edit replaces, and its new lines."""
    edits = SequenceMatcher(None, before, after).get_opcodes()
    return [(range(a, b), after[c:d]) for kind, a, b, c, d in edits if kind != "equal"]


def _difference(before: Sequence[str], after: Sequence[str]) -> str:
    old, new = ("\n".join(texts).splitlines() for texts in (before, after))
    lines = []
    for gone, added in _hunks(old, new):
        lines += [f"- {old[n].strip()}" for n in gone] + [f"+ {it.strip()}" for it in added]
    return "\n".join(lines)


def _changed_text(change: FileChange) -> dict[str, str]:
    """For a file that is not parsed. A line belongs to the last test that starts above it.

    Only appending is safe: a line inserted elsewhere could be a `return` or open a comment.
    """
    old, new = ((text or "").splitlines() for text in (change.before, change.after))
    if new[: len(old)] == old:
        return {}
    owners = [""]
    for line in old:
        start = _TEST_START.match(line)
        owners.append((start["title"] or start["name"]) if start else owners[-1])
    lines = defaultdict(list)
    for gone, added in _hunks(old, new):
        for n in gone:
            lines[owners[n + 1]].append(f"- {old[n].strip()}")
        if gone or gone.start < len(old):
            adds_a_test = not gone and any(map(_TEST_START.match, added))
            lines["" if adds_a_test else owners[gone.stop]] += [f"+ {it.strip()}" for it in added]
    return {_named(change.path, name): "\n".join(it) for name, it in lines.items()}


def _changed_support(before: _ParsedTests, after: _ParsedTests) -> list[str]:
    """The names of the changed statements that old tests may rely on, such as a fixture."""
    changed = [name for name, texts in before.rest.items() if after.rest.get(name) != texts]
    fresh = {name: texts for name, texts in after.rest.items() if name not in before.rest}
    # The members of a new class cannot affect existing tests.
    shared = (name for name in fresh if "::" not in name or name.split("::")[0] not in fresh)
    return changed + [
        name
        for name in shared
        if not name
        or name in before.tests
        or hasattr(builtins, name)
        or _AFFECTS_OTHERS.search(f".{name.split('::')[-1]} {fresh[name]}")
    ]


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
