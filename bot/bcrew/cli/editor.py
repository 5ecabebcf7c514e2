"""The user's text editor."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from bcrew_engine.errors import BadInput

_USUAL = ("editor", "nano", "vi", "notepad")


def open_in_editor(path: Path) -> int:
    """Wait for the editor, and give its exit code. No shell reads the command."""
    editor = _chosen()
    try:
        return subprocess.call([*_words(editor), str(path.absolute())])
    except (OSError, ValueError) as error:
        detail = getattr(error, "strerror", None) or str(error)
        raise BadInput("agents.bad_editor", editor=editor, detail=detail) from None


def _chosen() -> str:
    named = (os.environ.get(name, "").strip() for name in ("VISUAL", "EDITOR"))
    # With nobody at the keyboard, an editor that nobody asked for would never end.
    usual = map(shutil.which, _USUAL if sys.stdin and sys.stdin.isatty() else ())
    if editor := next(filter(None, (*named, *usual)), None):
        return editor
    raise BadInput("agents.no_editor")


def _words(editor: str) -> list[str]:
    if shutil.which(editor):
        return [editor]
    # Backslashes are a Windows path's own.
    program, *arguments = shlex.split(editor.replace("\\", "\\\\") if os.name == "nt" else editor)
    return [shutil.which(Path(program).expanduser()) or program, *arguments]
