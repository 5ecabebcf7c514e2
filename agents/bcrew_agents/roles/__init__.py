"""The roles of `plan` and `build`. A file of the same name in the user's folder replaces one."""

from pathlib import Path
from typing import get_args

from bcrew_agents.parser import agent_from_bytes, read_bytes
from bcrew_engine.builder.tool_loop import Role
from bcrew_engine.types import Agent

_BUILT_IN = Path(__file__).parent


def load_role(role: Role, home: Path | None) -> Agent:
    name = f"{role}.md"
    own = home / "roles" / name if home else None
    path = own if own and (own.exists() or own.is_symlink()) else _BUILT_IN / name
    # Leave out the folder, because the error may be shown in a chat.
    file = f"roles/{name}"
    return agent_from_bytes(read_bytes(path, file), role, file)


def load_roles(home: Path) -> dict[Role, Agent]:
    return {role: load_role(role, home) for role in get_args(Role)}
