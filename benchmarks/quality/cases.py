"""The requests that the benchmark puts to every contender. `cases.toml` holds them."""

import tomllib
from pathlib import Path

from bcrew_engine.text import paragraphs
from bcrew_engine.types import Document, Value


class Case(Value):
    name: str
    mode: str
    request: str
    lines: tuple[str, ...]
    """What the human adds after the openings."""
    documents: tuple[Document, ...] = ()

    @property
    def text(self) -> str:
        """All that the human gives, as the rival and the judge read it."""
        documents = (
            f'<document name="{it.name}">\n{it.text.strip()}\n</document>' for it in self.documents
        )
        lines = "\n".join(self.lines)
        return paragraphs(
            f"<request>\n{self.request}\n</request>", *documents, f"<added>\n{lines}\n</added>"
        )


def load_cases() -> dict[str, Case]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {name: Case(name=name, **table) for name, table in tables.items()}
