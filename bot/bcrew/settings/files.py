"""Reads `.env` and `config.json` as people save them, and edits `config.json`.

Other programs share both files. So only what touches our settings is an error, and an edit keeps
every other key.
"""

import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from bcrew.settings.entries import Entry, merge_spellings
from bcrew.settings.model import ALIASES, SETTINGS, Setting, closest_setting, normalize
from bcrew_adapters.files import read_start, write_atomically
from bcrew_adapters.llm.catalog import PROVIDERS
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import decode, one_line

MAX_FILE_MB = 1
MAX_DEPTH = 100
_LOCK_WAIT_S = 30
_KEYS = {normalize(setting.key): setting for setting in SETTINGS.values() if setting.key}
_GROUPS = {key.rsplit(".", depth)[0] for key in _KEYS if "." in key for depth in (1, 2)}
_VARIABLES = [*(setting.variable for setting in SETTINGS.values() if setting.variable), *ALIASES]
_SHARED = {*ALIASES, *(name for name, setting in SETTINGS.items() if setting.shared)}
_OUR_LINE = re.compile(
    rf"^[ \t]*(?:(?:export|set)[ \t]+)?({'|'.join(_VARIABLES)})\b.*",
    re.IGNORECASE | re.MULTILINE,
)


class _UniqueKey(str):
    """Equal only to itself, so that a JSON object with a repeated key keeps both values."""

    __eq__, __hash__ = object.__eq__, object.__hash__


def read_env_file(path: Path) -> tuple[dict[str, Entry], list[BadInput]]:
    """Our entries by variable, and warnings."""
    spellings = defaultdict(list)
    warnings = []
    for key, entry in _load_env(path).items():
        if key.upper() in _VARIABLES:
            spellings[key.upper()].append(entry)
        elif key.upper().startswith("BCREW") and (meant := closest_setting(key, 0.85)):
            key = one_line(key, 60)
            warnings.append(BadInput("settings.near_miss", file=path, key=key, meant=meant.name))
    entries = {name: it for name, each in spellings.items() if (it := merge_spellings(each))}
    return entries, warnings


def read_config(path: Path) -> tuple[dict[str, Entry], list[BadInput]]:
    """Our entries by setting, and warnings."""
    members = list(_flatten(_load_json(path)))
    entries = {
        setting.name: entry
        for key, setting in _KEYS.items()
        if (
            entry := merge_spellings(
                [_entry(path, key, *it) for it in members if _leads_to(key, *it)]
            )
        )
    }
    unknown = (
        key for key, _ in members if normalize(key) not in _KEYS and normalize(key) not in _GROUPS
    )
    return entries, [
        _near_miss(path, key, it) for key in unknown if (it := closest_setting(key, 0.8))
    ]


def change_config(path: Path, changes: Mapping[str, object]) -> bool:
    """Set each key, or remove it for None. Returns whether that made a difference."""
    from filelock import FileLock, Timeout

    # Write through a symbolic link, which may lead to the user's dotfiles.
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock"), timeout=_LOCK_WAIT_S):
            config = _load_json(path)
            before = _dump(config)
            for key, value in changes.items():
                _put(config, key, value)
            write_atomically(target, after := _dump(config), private=True)
            return after != before
    except Timeout:
        raise Unavailable("config.locked", file=path) from None
    except OSError as error:
        raise Unavailable("config.unwritable", file=path, detail=error.strerror) from None


def config_has(path: Path, key: str) -> bool:
    return any(normalize(spelling) == normalize(key) for spelling, _ in _flatten(_load_json(path)))


def _read_bytes(path: Path) -> bytes:
    limit = MAX_FILE_MB * 2**20
    if len(data := read_start(path, limit + 1)) > limit:
        raise BadInput("settings.too_big", file=path, limit=MAX_FILE_MB)
    return data


def _to_text(data: bytes, path: Path) -> str:
    if "\0" in decode(data, errors="replace"):
        raise BadInput("settings.zero_bytes", file=path)
    try:
        return decode(data)
    except UnicodeDecodeError:
        raise BadInput("input.not_utf8", file=path) from None


def _load_env(path: Path) -> dict[str, Entry]:
    entries = {}
    # Nothing is expanded: `${OPENAI_API_KEY}` would bring a key in from the environment.
    for line in parse_stream(io.StringIO(_env_text(path))):
        if line.error and (ours := _OUR_LINE.search(line.original.string)):
            problem = BadInput("settings.bad_line", file=path, name=ours[1].upper())
            if ours[1].upper() not in _SHARED:
                raise problem
            entries[ours[1]] = Entry("", ours[1], path, untrusted=True, problem=problem)
        if line.key:
            entries[line.key] = Entry((line.value or "").strip(), line.key, path, untrusted=True)
    return entries


def _env_text(path: Path) -> str:
    data = _read_bytes(path)
    try:
        return _to_text(data, path)
    except BadInput:
        # Another program's comment in a legacy encoding is no reason to stop.
        damaged = decode(data, errors="replace").replace("\0", "")
        ours = list(_OUR_LINE.finditer(damaged))
        for line in ours:
            if line[1].upper() not in _SHARED and (b"\0" in data or not line[0].isascii()):
                raise
        return "\n".join(line[0] for line in ours)


def _load_json(path: Path) -> dict[str, Any]:
    text = _to_text(_read_bytes(path), path) if _is_file(path) else ""
    try:
        config = json.loads(text.rstrip() or "{}", object_pairs_hook=_keep_every_key)
    except json.JSONDecodeError as error:
        facts = {"file": path, "line": error.lineno, "detail": error.msg}
        raise BadInput("settings.bad_json", **facts) from None
    except RecursionError:
        raise BadInput("settings.too_deep", file=path, limit=MAX_DEPTH) from None
    except ValueError:
        raise BadInput("settings.huge_number", file=path) from None
    if not isinstance(config, dict):
        raise BadInput("settings.not_an_object", file=path)
    if _depth(config) > MAX_DEPTH:
        raise BadInput("settings.too_deep", file=path, limit=MAX_DEPTH)
    return config


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError as error:  # Its folder may not be entered.
        raise BadInput("input.unreadable", file=path, detail=error.strerror) from None


def _keep_every_key(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    return {_UniqueKey(key): value for key, value in pairs}


def _depth(config: dict[str, Any]) -> int:
    depth = 0
    level: list[Any] = [config]
    while level:
        inner = (it for each in level for it in (each.values() if isinstance(each, dict) else each))
        depth, level = depth + 1, [it for it in inner if isinstance(it, dict | list)]
    return depth


def _dump(config: dict[str, Any]) -> bytes:
    # Python writes a lone surrogate back as the same escape that JSON has for it.
    return f"{json.dumps(config, ensure_ascii=False, indent=2)}\n".encode(errors="backslashreplace")


def _flatten(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values by dotted key. Objects that are not ours are left whole."""
    for name, value in config.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and (prefix or _is_group(key)) and normalize(key) not in _KEYS:
            yield from _flatten(value, f"{key}.")
        else:
            yield key, value


def _is_group(key: str) -> bool:
    """Whether it is `providers` or a provider, even misspelt: its keys then get a warning."""
    return bool(get_close_matches(normalize(key), ["providers", *PROVIDERS], cutoff=0.8))


def _leads_to(key: str, spelling: str, value: object) -> bool:
    """Whether `spelling` is `key` itself, or one of the objects that should hold it."""
    return value is not None and f"{key}.".startswith(f"{normalize(spelling)}.")


def _entry(path: Path, key: str, spelling: str, value: object) -> Entry:
    shown = one_line(spelling, 60)
    if normalize(spelling) != key or isinstance(value, dict | list):
        problem = BadInput("settings.bad_shape", file=path, key=_KEYS[key].key)
        return Entry("", shown, path, in_config=True, problem=problem)
    text = value.strip() if isinstance(value, str) else json.dumps(value)
    return Entry(text, shown, path, in_config=True)


def _near_miss(path: Path, key: str, meant: Setting) -> BadInput:
    facts = {"file": path, "key": one_line(key, 60), "meant": meant.label}
    return BadInput("settings.near_miss" if meant.key else "settings.not_in_config", **facts)


def _put(config: dict[str, Any], key: str, value: object) -> None:
    """Put the value under the first spelling of `key`, and remove any other spellings."""
    name, _, rest = key.partition(".")
    spellings = [it for it in config if normalize(it) == normalize(key)]
    if rest:
        _put_inside(config, name, rest, value)
    elif value is not None:
        config[spellings.pop(0) if spellings else key] = value
    for spelling in spellings:
        del config[spelling]


def _put_inside(config: dict[str, Any], name: str, rest: str, value: object) -> None:
    groups = []
    for spelling in [it for it in config if normalize(it) == normalize(name)]:
        if isinstance(config[spelling], dict):
            groups.append(config[spelling])
        else:
            del config[spelling]
    if not groups and value is not None:
        groups.append(config.setdefault(name, {}))
    for group in groups:
        _put(group, rest, value if group is groups[0] else None)
