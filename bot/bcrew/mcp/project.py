"""Which files and folders a coding agent may give the crew. These functions block, on git."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

from bcrew.documents import check_count
from bcrew.folders import Say, reopen_folders
from bcrew.i18n import tr
from bcrew_adapters.workspace.visibility import may_send
from bcrew_engine.answer.notes import Research
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line


@dataclass(frozen=True)
class Project:
    roots: tuple[Path, ...]
    config_file: Path
    """bcrew's own, which may hold keys."""

    @classmethod
    def of(cls, root_uris: Sequence[str], home: Path) -> Self:
        """The client's roots, or the working folder if it names none."""
        local = (it for it in map(urlsplit, root_uris) if it.netloc in ("", "localhost"))
        roots = [Path(url2pathname(it.path)) for it in local] if root_uris else [Path.cwd()]
        return cls(tuple(roots), home / "config.json")

    def paths(self, values: Sequence[str]) -> list[Path]:
        """Absolute, and through no link. Raises `BadInput` unless all may be sent to a model."""
        check_count(len(values))
        return [self._path(value) for value in values]

    def reopen(self, folders: Sequence[str], say: Say) -> tuple[Research, ...]:
        """The look-up for a stored debate, whose folders may be another project's."""
        if all(map(self._find, folders)):
            return reopen_folders(folders, say) if folders else ()
        say(tr("mcp.other_project"), "yellow")
        return ()

    def _path(self, value: str) -> Path:
        if path := self._find(value):
            return path
        if "://" in value:
            raise BadInput("mcp.link_as_context", value=one_line(value, 100))
        # One message for every cause, so that it tells nothing of what exists outside.
        roots = ", ".join(map(str, self.roots))
        raise BadInput("mcp.not_in_project", value=one_line(value, 100), roots=roots)

    def _find(self, value: str) -> Path | None:
        for root in self.roots if value.strip() else ():
            if may_send(root, Path(value)):
                path = (root / value).resolve()
                return None if self._holds_keys(root, path) else path
        return None

    def _holds_keys(self, root: Path, path: Path) -> bool:
        """Some clients start a server in the user's home folder, which has `.ssh` and the like."""
        user, config = Path.home().resolve(), self.config_file.resolve()
        hidden = [it for it in (path, *path.parents) if it.parent == user and it.name[:1] == "."]
        if user.is_relative_to(path) or (hidden and user.is_relative_to(root.resolve())):
            return True
        return config.is_relative_to(path) and may_send(root, config)
