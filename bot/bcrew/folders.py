"""Gives a debate in the terminal the folders that `--context` names. No chat may import this."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bcrew.i18n import error_text, tr
from bcrew_adapters.search import search
from bcrew_adapters.workspace.folder import MAX_FILES, Folder
from bcrew_engine.answer.folder_lookup import FolderLookup
from bcrew_engine.answer.notes import Research
from bcrew_engine.debate.events import DebateOpened
from bcrew_engine.errors import BadInput, BcrewError

Say = Callable[[str, str], None]
"""Takes a line for the user, and its style."""


def add_folders(
    opened: DebateOpened, paths: Sequence[Path], say: Say
) -> tuple[DebateOpened, tuple[Research, ...]]:
    """`opened` with the folders and their best passages, and the look-up for its notes.

    It blocks, for seconds if a folder is large.
    """
    names = tuple(dict.fromkeys(str(path.resolve()) for path in paths))
    folder = _open(names, opened.topic)
    passages = folder.best_passages()
    taken = tr(
        "folder.taken",
        folder=", ".join(names),
        files=folder.file_count,
        passages=len(passages),
        sources=len({it.name for it in passages}),
    )
    say(f"{taken} {tr('folder.cut', limit=MAX_FILES)}" if folder.is_cut else taken, "dim")
    changes = {"folders": names, "documents": (*opened.documents, *passages)}
    return opened.model_copy(update=changes), (FolderLookup(folder, search),)


def reopen_folders(names: Sequence[str], say: Say) -> tuple[Research, ...]:
    """The look-up for a resumed debate. Without its folders it goes on with what it has read."""
    try:
        # A link in a folder's place may lead to files that the user never gave.
        if gone := [it for it in map(Path, names) if not it.is_dir() or it.resolve() != it]:
            raise BadInput("folder.gone", folder=gone[0])
        folder = _open(names)
    except (BcrewError, OSError) as error:
        cause = error_text(error) if isinstance(error, BcrewError) else f"{error}."
        say(tr("folder.without", cause=cause), "yellow")
        return ()
    say(tr("folder.reopened", folder=", ".join(names), files=folder.file_count), "dim")
    return (FolderLookup(folder, search),)


def _open(names: Sequence[str], topic: str = "") -> Folder:
    try:
        return Folder([Path(name) for name in names], topic)
    except BadInput as error:
        raise (BadInput("folder.no_git") if error.code == "build.no_git" else error) from None
