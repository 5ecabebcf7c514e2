"""The home folder, and the agents in it."""

import os
from pathlib import Path

from bcrew.doctor.checks import failure
from bcrew_adapters.findings import Finding
from bcrew_agents.roster import Roster


def check_home(home: Path, *, holds_sessions: bool) -> list[Finding]:
    # `Path.exists` raises where a folder above may not be entered.
    nearest = next(filter(os.path.lexists, (home, *home.parents)))
    agents = home / "agents"
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)):  # noqa: PTH112
        return [
            Finding(
                "failure" if holds_sessions else "warning", "doctor.unwritable", {"path": nearest}
            )
        ]
    if agents.exists() and not (agents.is_dir() and os.access(agents, os.R_OK | os.X_OK)):
        return [Finding("failure", "doctor.agents_unreadable", {"path": agents})]
    databases = home.glob("*.db") if holds_sessions else ()
    locked = [path for path in databases if not os.access(path, os.W_OK)]
    return [Finding("failure", "doctor.unwritable", {"path": path}) for path in locked] or [
        Finding("ok", "doctor.home", {"path": home})
    ]


def check_agents(roster: Roster) -> list[Finding]:
    usable = Finding("ok", "doctor.agents", {"agents": ", ".join(roster.agents)})
    return [usable, *map(failure, roster.broken.values())]
