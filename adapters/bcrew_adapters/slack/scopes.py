"""The bot scopes that the app asks for, and what the lack of each means."""

import re
from collections.abc import Collection

from bcrew_adapters.findings import Finding

PERSONAS = "chat:write.customize"
HEARING = ("channels:history", "groups:history")
NEEDED = ("commands", "chat:write", "channels:history")
OPTIONAL = (
    "groups:history",
    "channels:join",
    PERSONAS,
    "files:read",
    "files:write",
    "reactions:write",
    "users:read",
)


def lack_of(scope: str) -> str:
    """The code of the sentence that says what is lost without `scope`, and how to add it."""
    return "slack.lacks_" + re.sub("[:.]", "_", scope)


def shortfalls(granted: Collection[str]) -> list[Finding]:
    return [
        Finding("failure" if scope in NEEDED else "warning", lack_of(scope))
        for scope in (*NEEDED, *OPTIONAL)
        if scope not in granted
    ]
