"""The files of `.bcrew/`: versioned, checked against their schemas, and written atomically.

A repository may be a stranger's, with a `.bcrew/` of its own. So no link there is followed.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from bcrew_adapters.files import write_atomically
from bcrew_adapters.workspace.layout import Layout
from bcrew_engine.builder.contracts import Document
from bcrew_engine.builder.ports import D
from bcrew_engine.errors import BadInput, BcrewError
from bcrew_engine.text import decode, one_line

VERSION = 1
_MOST_BYTES = 64 * 2**20
Fields = dict[str, Any]


class Damaged(BcrewError):
    """A file is not what its name says."""


def _from_unversioned(kind: str, fields: Fields) -> Fields:
    """Version 0 is a file written by hand, in which a lesson may be a bare sentence."""
    if kind != "knowledge":
        return fields
    return fields | {
        key: [{"text": it} if isinstance(it, str) else it for it in fields.get(key) or ()]
        for key in ("decisions", "pitfalls")
    }


_MIGRATIONS: tuple[Callable[[str, Fields], Fields], ...] = (_from_unversioned,)
"""Each takes a file of the version that is its index to the next. Only ever append."""


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few nested aliases can stand for more data than any memory holds.
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases are not allowed")
        return super().compose_node(parent, index)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


@dataclass(frozen=True)
class Documents:
    layout: Layout
    may_write: Callable[[], None] | None = None
    """Raises unless this process still holds the lock. A reader has none, and never writes."""

    def load(self, path: Path, kind: type[D]) -> D | None:
        """None if there is no such file. A writer migrates an older one, and keeps the old copy."""
        try:
            with self.unlinked(path).open("rb") as file:
                data = file.read(_MOST_BYTES)
            fields, version = _parsed(data, path, kind.kind)
            for migrate in _MIGRATIONS[version:]:
                fields = migrate(kind.kind, fields)
            document = kind.model_validate(fields)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
            raise Damaged("build.damaged", file=path, detail=one_line(str(error), 160)) from None
        if version < VERSION and self.may_write:
            self.put(self.layout.set_aside(path, f"v{version}"), data)
            self.save(path, document)
        return document

    def save(self, path: Path, document: Document) -> None:
        fields = {"_schema": f"bcrew-{document.kind}", "_version": VERSION}
        fields |= document.model_dump(mode="json")
        if path.suffix == ".yaml":
            text = yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
        else:
            text = json.dumps(fields, ensure_ascii=False, indent=1) + "\n"
        self.put(path, text.encode(errors="replace"))

    def put(self, path: Path, data: bytes) -> None:
        assert self.may_write
        self.may_write()
        self.unlinked(path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)

    def unlinked(self, path: Path) -> Path:
        for part in (path, *path.parents):
            if part.is_relative_to(self.layout.folder) and part.is_symlink():
                raise BadInput("build.linked", file=part)
        return path


def _parsed(data: bytes, path: Path, kind: str) -> tuple[Fields, int]:
    text = decode(data)
    fields = (yaml.load(text, _Loader) or {}) if path.suffix == ".yaml" else json.loads(text)
    if not isinstance(fields, dict):
        raise ValueError("it holds no fields")
    version = fields.get("_version", 0)
    if type(version) is not int or version < 0:
        raise ValueError("_version is not a whole number")
    if version > VERSION:
        raise BadInput("build.newer", file=path, version=version, known=VERSION)
    if fields.get("_schema", f"bcrew-{kind}") != f"bcrew-{kind}":
        raise ValueError(f"_schema is not bcrew-{kind}")
    return fields, version
