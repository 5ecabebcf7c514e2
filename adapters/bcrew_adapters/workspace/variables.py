"""The environment of a command: the user's, without keys and without their checkout."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from bcrew_adapters.workspace.layout import Site

_DROPPED = re.compile(
    r"^(?:BCREW|OPENAI|ANTHROPIC|GEMINI|OLLAMA|SLACK|DISCORD|REDIS|AWS|GIT|SSH|DBUS|TMUX)(?:_|$)"
    r"|(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASS|CREDENTIAL|AUTH)S?(?:_|$)"
    r"|^(?:VIRTUAL_ENV|UV_PROJECT\w*|PYTHON(?:PATH|HOME|STARTUP)|PYTEST_(?:ADDOPTS|PLUGINS|CURRENT_TEST)"
    r"|NODE_PATH|PWD|OLDPWD|FORCE_COLOR)$",
    re.IGNORECASE,
)
_LOGIN_IN_URL = re.compile(r"://[^/\s]*:[^/\s]*@")
_SHORTEST_SECRET = 8


def for_set_up(
    environ: Mapping[str, str], site: Site, checkout: Path, secrets: Collection[str]
) -> dict[str, str]:
    real = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
    kept = {
        name: value
        for name, value in environ.items()
        if not _DROPPED.search(name) and not any(secret in value for secret in real)
    }
    folders = map(Path, environ.get("PATH", os.defpath).split(os.pathsep))
    others = (
        it for it in folders if it.is_absolute() and not it.resolve().is_relative_to(checkout)
    )
    own = (site.worktree / ".venv/bin", site.worktree / "node_modules/.bin")
    return kept | {
        "PATH": os.pathsep.join(map(str, (*own, *others))),
        "TMPDIR": str(site.temp),
        "NO_COLOR": "1",
        "CI": "1",
    }


def for_caches(site: Site) -> dict[str, str]:
    """In the sandbox, where the home folder is read-only."""
    names = ("XDG_CACHE_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache", "GOMODCACHE")
    return {name: str(site.cache / name.lower()) for name in names}


def for_tests(env: Mapping[str, str], site: Site, checkout: Path) -> dict[str, str]:
    """A private index's password may serve the set-up, but no code that a model wrote."""
    pytest_options = (
        f"--junitxml={site.report}",
        "--override-ini=junit_family=xunit1",
        "--continue-on-collection-errors",
        "--maxfail=0",
    )
    return {name: value for name, value in env.items() if not _LOGIN_IN_URL.search(value)} | {
        "PYTEST_ADDOPTS": shlex.join(pytest_options),
        "PYTHONPATH": str(site.python_hook.parent),
        "BCREW_TEST_REPORT": str(site.report),
        "BCREW_CHECKOUT": str(checkout),
        "BCREW_WORKTREE": str(site.worktree),
        "BCREW_STRAYS": str(site.strays),
    }
