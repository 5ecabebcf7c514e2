"""The home folder, and the agents in it. Not by `Path.exists`, which raises in a shut folder."""

import os
from pathlib import Path

from bcrew.doctor.checks import failure
from bcrew.settings import Settings
from bcrew.wiring import load_roster
from bcrew_adapters.findings import Finding


def check_home(home: Path, *, holds_sessions: bool) -> list[Finding]:
    nearest = next(filter(os.path.lexists, (home, *home.parents)))
    if not _is_folder(nearest, os.W_OK):
        facts = {"path": nearest}
        return [Finding("failure" if holds_sessions else "warning", "doctor.unwritable", facts)]
    databases = home.glob("*.db") if holds_sessions else ()
    locked = [path for path in databases if not os.access(path, os.W_OK)]
    found = [Finding("failure", "doctor.unwritable", {"path": path}) for path in locked]
    return found or [Finding("ok", "doctor.home", {"path": home})]


def check_agents(settings: Settings) -> list[Finding]:
    folder = settings.home / "agents"
    unreadable = [Finding("failure", "doctor.agents_unreadable", {"path": folder})]
    if os.path.lexists(folder) and not _is_folder(folder, os.R_OK):
        return unreadable
    try:
        roster = load_roster(settings)
    except PermissionError:
        return unreadable
    usable = Finding("ok", "doctor.agents", {"agents": ", ".join(roster.agents)})
    return [usable, *map(failure, roster.broken.values())]


def _is_folder(path: Path, access: int) -> bool:
    return os.access(path, access | os.X_OK) and path.is_dir()
