"""Reads what builds have learnt in a repository, for a debate that is started there."""

from pathlib import Path

from bcrew_adapters.workspace.layout import Layout
from bcrew_adapters.workspace.storage import Storage
from bcrew_engine.builder.contracts import Knowledge, as_text
from bcrew_engine.text import printable


def for_debate(cwd: Path) -> str | None:
    """Raises `BcrewError` if the file is damaged or too new. Callers only warn about that."""
    layout = Layout.around(cwd)
    knowledge = Storage(layout).load(layout.knowledge, Knowledge) if layout else None
    return (printable(as_text(knowledge)) or None) if knowledge else None
