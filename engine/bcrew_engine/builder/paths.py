"""Classifies a path in a repository by its name alone: in scope, private, test or configuration."""

import re
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase

from bcrew_engine.text import printable

EVERYTHING = "."
_MAX_PATH_CHARS = 500
# Some file systems ignore case, these characters, and dots or spaces at the end of a name.
_IGNORED_IN_NAMES = re.compile("[\u200b-\u200f\u206a-\u206f\ufeff]|[. ]+$")
_RESERVED = {".git", "git~1", ".bcrew"}
_PRIVATE = re.compile(r"(?:^|/)(?:\.env(?:rc|[.-](?!example$|sample$|template$)[^/]*)?)(?:/|$)")
_TEST = re.compile(
    r"(?:^|/)(?i:tests?|__tests__|__mocks__|__snapshots__|testdata)/"
    r"|(?:^|/)(?i:test[_-][^/]*|tests?\.\w+)$|(?i:[._-]test|_tests)\.\w+$|[a-z]Tests?\.\w+$"
)
_SPEC = re.compile(r"(?:^|/)spec/|[._-]spec\.\w+$", re.IGNORECASE)
# In these files, "spec" means a specification rather than a test.
_PYTHON_OR_PROSE = re.compile(r"^docs?/|\.(?:pyi?|mdx?|rst|adoc)$", re.IGNORECASE)
_CONFIGURATION = re.compile(
    r"(?:^|/)(?:conftest\.py|\.?pytest\.(?:ini|toml)|pyproject\.toml|setup\.(?:cfg|py)|tox\.\w+"
    r"|noxfile\.py|\.coveragerc|\.python-version|uv\.toml|(?:site|user)customize(?:\.\w+|/.*)"
    r"|[^/]*\.(?:pth|pyc)|[^/]*\.(?:dist|egg)-info/.*|package\.json|\.npmrc|\.mocharc[^/]*"
    r"|(?:jest|vitest|vite|karma|ava|babel|playwright)\.(?:conf|setup|workspace)[^/]*"
    r"|cargo\.toml|build\.rs|\.cargo/.*|go\.(?:mod|work)|(?:gnu)?makefile|justfile|rakefile|\.rspec"
    r"|pom\.xml|[^/]*\.gradle(?:\.kts)?|phpunit\.xml[^/]*|\.git(?:ignore|attributes|modules))$"
)
_PACKAGE_LIST = re.compile(
    r"(?:[\w.-]*(?:requirements|constraints)[\w.-]*|requirements/[^/]*)\.txt|go\.sum"
    r"|(?:uv|yarn|cargo)\.lock|(?:package-lock|npm-shrinkwrap)\.json|pnpm-lock\.yaml"
)
_DOCUMENTATION = re.compile(
    r"\.(?:mdx?|markdown|rst|adoc)$|^docs?/.*\.(?:html|css|svg|[1-9])$"
    r"|(?:^|/)(?:readme|changelog|changes|news|history|authors|contributing|licen[cs]e|notice)"
    r"(?:\.txt)?$|^docs?/(?!.*(?:requirements|constraints|cmakelists)).*\.txt$"
)
_TOP_MODULE = re.compile(r"(?:src/)?(\w+)(?:\.py|/__init__\.py|/__main__\.py)")
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "iniconfig", "py", "packaging", "pygments"}
_SCRIPT = re.compile(
    r"(?:^|[;&|(]|\b(?:(?:ba|z)?sh|python[\d.]*|node|ruby|perl|source)\s|\s(?:-c|--config)[ =])"
    r"\s*(?:\w+=\S*\s+)*[\"']?(?!(?:(?:ba|z)?sh|python[\d.]*|node|ruby|perl|source)\s)([\w./-]+)"
)


def normalize(path: str) -> str | None:
    """Returns None for a path that leaves the repository, or enters `.git` or `.bcrew`."""
    path = path.strip()
    parts = [part for part in path.split("/") if part not in ("", ".")]
    odd = (
        printable(path) != path or re.search(r"^[/~]|[\\\n\t]", path) or len(path) > _MAX_PATH_CHARS
    )
    if odd or any(
        part == ".." or _IGNORED_IN_NAMES.sub("", part).casefold() in _RESERVED for part in parts
    ):
        return None
    return "/".join(parts) or EVERYTHING


def covers(scope: Iterable[str], path: str) -> bool:
    """Whether `path` is in `scope`, whose entries are files, folders or glob patterns."""
    return any(
        entry in (EVERYTHING, path)
        or path.startswith(f"{entry}/")
        or fnmatchcase(path, entry)
        or fnmatchcase(path, entry.replace("**/", ""))
        for entry in scope
    )


def outside(scope: Iterable[str], paths: Iterable[str]) -> list[str]:
    scope = tuple(scope)
    return [path for path in paths if not covers(scope, path)]


def is_private(path: str) -> bool:
    return bool(_PRIVATE.search(path.casefold()))


def is_test(path: str) -> bool:
    return bool(_TEST.search(path) or (_SPEC.search(path) and not _PYTHON_OR_PROSE.search(path)))


def is_all_tests(entry: str) -> bool:
    """Whether `entry` is a test file, or a folder that holds only tests."""
    return is_test(entry) or bool(_TEST.search(f"{entry}/"))


def holds_tests(entry: str) -> bool:
    return is_test(entry) or is_test(f"{entry}/")


def is_configuration(path: str, test_command: str) -> bool:
    """Whether the file affects how tests are found, run or reported."""
    scripts = map(normalize, _SCRIPT.findall(test_command))
    return bool(_CONFIGURATION.search(path.casefold())) or path in scripts


def lists_packages(path: str) -> bool:
    """Whether a set-up installs what this file names. Other manifests count as configuration."""
    return bool(_PACKAGE_LIST.fullmatch(path.casefold()))


def is_documentation(path: str) -> bool:
    return bool(_DOCUMENTATION.search(path.casefold()))


def shadows_runner(path: str) -> bool:
    """Whether Python could import the file instead of pytest or the standard library."""
    module = _TOP_MODULE.fullmatch(path)
    return bool(module and module[1] in _RUNNER_MODULES | sys.stdlib_module_names)
