"""Carrying out one of a model's actions, and saying what came of it."""

from bcrew_engine import forms as f
from bcrew_engine.builder.ports import Files, Refused
from bcrew_engine.text import one_line

_PAGE_LINES, _PAGE_CHARS = 400, 24_000
_MOST_LISTED, _MOST_FOUND = 400, 60


def perform(action: f.Fields, files: Files) -> str:
    """May raise `Refused`."""
    path, text = _text(action, "path"), _text(action, "text")
    match action.get("tool"):
        case "list":
            return listing(files, path)
        case "read":
            return _page(files.read(path), max(1, int(f.number(action.get("line")) or 1)))
        case "search":
            return _some([one_line(it, 240) for it in files.search(text, path)], _MOST_FOUND)
        case "write":
            files.write(path, text)
        case "replace":
            files.write(path, _replaced(files.read(path), _text(action, "old"), text))
        case "delete":
            files.delete(path)
    return "Done."


def listing(files: Files, folder: str = "") -> str:
    """The shallowest first, so that a long list which is cut still shows the layout."""
    return _some(sorted(files.paths(folder), key=lambda path: path.count("/")), _MOST_LISTED)


def _text(action: f.Fields, name: str) -> str:
    value = action.get(name)
    # JSON can carry half of a surrogate pair, which no file can hold.
    return value.encode(errors="ignore").decode() if isinstance(value, str) else ""


def _some(lines: list[str], most: int) -> str:
    more = [f"[and {len(lines) - most} more]"] if len(lines) > most else []
    return "\n".join(lines[:most] + more) or "Nothing found."


def _page(text: str, first: int) -> str:
    lines = text.splitlines()
    page = "\n".join(lines[first - 1 : first - 1 + _PAGE_LINES])[:_PAGE_CHARS]
    last = min(len(lines), first + page.count("\n"))
    return f"Lines {first} to {last} of {len(lines)}:\n{page}"


def _replaced(whole: str, old: str, new: str) -> str:
    if "\r\n" in whole:
        old, new = (text.replace("\r\n", "\n").replace("\n", "\r\n") for text in (old, new))
    if not old or whole.count(old) != 1:
        raise Refused(
            f"old must occur exactly once, and occurs {(old and whole.count(old)) or 0} times"
        )
    return whole.replace(old, new)
