"""`config.json`: read however its keys are spelt, and changed without losing any other key."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from bcrew.config.entries import Entry, agreed
from bcrew.config.files import read_bytes, to_text
from bcrew.config.table import SETTINGS, Setting, fold, nearest
from bcrew_adapters.files import write_atomically
from bcrew_adapters.llm.catalog import PROVIDERS
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.text import one_line

MAX_DEPTH = 100
_LOCK_WAIT_S = 30
_KEYS = {fold(setting.key): setting for setting in SETTINGS.values() if setting.key}
_GROUPS = {key.rsplit(".", depth)[0] for key in _KEYS if "." in key for depth in (1, 2)}


class _Key(str):
    """Equal only to itself, so that an object keeps both of two keys that are spelt alike."""

    __eq__, __hash__ = object.__eq__, object.__hash__


def read_config(path: Path) -> tuple[dict[str, Entry], list[BadInput]]:
    """Our entries by setting, and warnings."""
    members = list(_members(_load(path)))
    entries = {
        setting.name: entry
        for key, setting in _KEYS.items()
        if (entry := agreed([_entry(path, key, *it) for it in members if _leads_to(key, *it)]))
    }
    unknown = (key for key, _ in members if fold(key) not in _KEYS and fold(key) not in _GROUPS)
    return entries, [_miss(path, key, it) for key in unknown if (it := nearest(key, 0.8))]


def change_config(path: Path, changes: Mapping[str, object]) -> bool:
    """Set each key, or remove it for None. Returns whether that made a difference."""
    from filelock import FileLock, Timeout

    # Replacing a link would cut it off from the file that its owner keeps elsewhere.
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock"), timeout=_LOCK_WAIT_S):
            config = _load(path)
            before = _dump(config)
            for key, value in changes.items():
                _put(config, key, value)
            write_atomically(target, after := _dump(config), private=True)
            return after != before
    except Timeout:
        raise Unavailable("config.locked", file=path) from None
    except OSError as error:
        raise Unavailable("config.unwritable", file=path, detail=error.strerror) from None


def holds(path: Path, key: str) -> bool:
    return any(fold(spelling) == fold(key) for spelling, _ in _members(_load(path)))


def _load(path: Path) -> dict[str, Any]:
    text = to_text(read_bytes(path), path) if path.is_file() else ""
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


def _keep_every_key(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    return {_Key(key): value for key, value in pairs}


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


def _members(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted key. What is inside a key that we do not know is not our business."""
    for name, value in config.items():
        key = f"{prefix}{name}"
        if isinstance(value, dict) and (prefix or _is_group(key)) and fold(key) not in _KEYS:
            yield from _members(value, f"{key}.")
        else:
            yield key, value


def _is_group(key: str) -> bool:
    """Misspelt or misplaced ones too, so that what is in them gets its warning."""
    return bool(get_close_matches(fold(key), ["providers", *PROVIDERS], cutoff=0.8))


def _leads_to(key: str, spelling: str, value: object) -> bool:
    """Whether this member is `key`, or stands where an object on the way to it should."""
    return value is not None and f"{key}.".startswith(f"{fold(spelling)}.")


def _entry(path: Path, key: str, spelling: str, value: object) -> Entry:
    shown = one_line(spelling, 60)
    if fold(spelling) != key or isinstance(value, dict | list):
        problem = BadInput("settings.bad_shape", file=path, key=_KEYS[key].key)
        return Entry("", shown, path, in_config=True, problem=problem)
    text = value.strip() if isinstance(value, str) else json.dumps(value)
    return Entry(text, shown, path, in_config=True)


def _miss(path: Path, key: str, meant: Setting) -> BadInput:
    facts = {"file": path, "key": one_line(key, 60), "meant": meant.label}
    return BadInput("settings.near_miss" if meant.key else "settings.not_in_config", **facts)


def _put(config: dict[str, Any], key: str, value: object) -> None:
    """The first spelling of `key` takes the value in its place, and any others go."""
    name, _, rest = key.partition(".")
    spellings = [it for it in config if fold(it) == fold(key)]
    if rest:
        _put_inside(config, name, rest, value)
    elif value is not None:
        config[spellings.pop(0) if spellings else key] = value
    for spelling in spellings:
        del config[spelling]


def _put_inside(config: dict[str, Any], name: str, rest: str, value: object) -> None:
    groups = []
    for spelling in [it for it in config if fold(it) == fold(name)]:
        if isinstance(config[spelling], dict):
            groups.append(config[spelling])
        else:
            del config[spelling]
    if not groups and value is not None:
        groups.append(config.setdefault(name, {}))
    for group in groups:
        _put(group, rest, value if group is groups[0] else None)
