"""Past knowledge and results, gathered from `.bcrew/`."""

from collections.abc import Iterator
from pathlib import Path

from bcrew_adapters.workspace.documents import Documents
from bcrew_engine.builder.contracts import DesignBrief, Document, Knowledge, RunResult, Setbacks
from bcrew_engine.builder.knowledge import most_relevant
from bcrew_engine.builder.state import Place
from bcrew_engine.errors import BcrewError
from bcrew_engine.text import one_line

_SEARCHED: tuple[type[Document], ...] = (DesignBrief, Setbacks, RunResult)
_NEWEST = 200
"""Of each kind of contract."""
_OUTPUT_CHARS = 300


def search(documents: Documents, query: str, but_not: Place) -> tuple[list[str], list[BcrewError]]:
    """What was found, and why any file could not be searched."""
    layout, own = documents.layout, documents.layout.contract(but_not, "").parent
    files: list[tuple[Path, type[Document]]] = [(layout.knowledge, Knowledge)]
    for kind in _SEARCHED:
        others = (file for file in layout.contracts_of(kind.kind) if file.parent != own)
        files += [(file, kind) for file in sorted(others, key=_age)[:_NEWEST]]
    texts, errors = [], []
    for file, kind in files:
        try:
            texts += [one_line(text, 800) for text in _texts(documents.load(file, kind))]
        except BcrewError as error:
            errors.append(error)
    return most_relevant(query, texts), errors


def _age(file: Path) -> float:
    return -file.lstat().st_mtime


def _texts(document: Document | None) -> Iterator[str]:
    match document:
        case Knowledge():
            yield from (f"Decision: {lesson.text}" for lesson in document.decisions)
            yield from (f"Pitfall: {lesson.text}" for lesson in document.pitfalls)
        case DesignBrief():
            yield from (f"Designed: {it}" for it in (document.approach, *document.decisions))
        case Setbacks():
            for it in document.setbacks:
                yield f'"{document.subtask}" was sent back. {it.why} {it.output[-_OUTPUT_CHARS:]}'
        case RunResult() if document.new_tests:
            yield "Tested: " + ", ".join(f"{name} {it}" for name, it in document.new_tests.items())
