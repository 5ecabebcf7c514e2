"""Limits what a command can reach: its mounts under bubblewrap, and its environment variables.

In the sandbox the machine is read-only, the user's checkout and keys are hidden, and the worktree
is writable.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bcrew_adapters.workspace.layout import WorkFolder
from bcrew_adapters.workspace.output import MIN_SECRET_CHARS
from bcrew_engine.text import one_line

_ISOLATION = (
    *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
# Hidden because they hold sockets, and a read-only mount does not stop a connection to one.
_SHARED = ("/tmp", "/var/tmp", "/run")
_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .config/gh "
    ".config/gcloud .cargo/credentials.toml .cache/huggingface/token .brainstorm-crew "
    ".cargo/credentials .huggingface .pgpass .pg_service.conf .my.cnf .mylogin.cnf .s3cfg .boto "
    ".vault-token .terraformrc .terraform.d .password-store .local/share/keyrings .gem/credentials "
    ".config/git/credentials .config/hub .config/glab-cli .config/rclone .config/sops .oci "
    ".bash_history .zsh_history .python_history .psql_history .mysql_history"
)
# The set-up may need these to reach a private package index. Tests never see them.
_INDEX_LOGINS = (
    ".npmrc .yarnrc .yarnrc.yml .config/pnpm/rc .pip/pip.conf .config/pip .config/uv/uv.toml "
    ".local/share/uv/credentials .config/pypoetry/auth.toml .bundle/config .composer/auth.json "
    ".config/composer/auth.json"
)
# These download folders cannot be moved without moving the tool's configuration too.
_SET_UP_MAY_WRITE = (".cargo/registry", ".cargo/git", ".local/share/uv/python")

_SECRET_NAME = r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASS|CREDENTIAL|AUTH)S?"
_DROPPED = re.compile(
    r"^(?:BCREW|OPENAI|ANTHROPIC|GEMINI|OLLAMA|SLACK|DISCORD|REDIS|AWS|GIT|SSH|DBUS|TMUX)(?:_|$)"
    rf"|{_SECRET_NAME}(?:_|$)"
    r"|^(?:VIRTUAL_ENV|UV_(?:PROJECT\w*|NO_SYNC|LOCKED|FROZEN)"
    r"|PYTHON(?:PATH|HOME|STARTUP)|PYTEST_(?:ADDOPTS|PLUGINS|CURRENT_TEST)"
    r"|NODE_PATH|PWD|OLDPWD|FORCE_COLOR)$",
    re.IGNORECASE,
)
# These would point an implementer command at the user's checkout, or at its Python environment.
_LEADS_TO_CHECKOUT = re.compile(
    r"GIT_(?:DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX)|VIRTUAL_ENV|UV_PROJECT\w*|PWD|OLDPWD"
)
_LOGIN_IN_URL = re.compile(r"://[^/\s]*:[^/\s]*@")


def why_no_sandbox() -> str | None:
    if not shutil.which("bwrap"):
        return "bwrap is not installed"
    done = subprocess.run(["bwrap", *_ISOLATION, "true"], capture_output=True, check=False)
    return one_line(done.stderr.decode(errors="replace"), 200) if done.returncode else None


@dataclass(frozen=True)
class Sandbox:
    work: WorkFolder
    checkout: Path
    git_folder: Path
    private: Sequence[Path]
    """The user's files and folders to hide, in addition to the usual credentials."""

    def around(
        self,
        command: str,
        env: Mapping[str, str],
        dotenvs: Sequence[Path],
        *,
        setting_up: bool,
        network: bool,
    ) -> list[str]:
        work, home = self.work, Path.home()
        work.blank.touch()
        secret = [home / name for name in _CREDENTIALS.split()]
        if not setting_up:
            secret += [home / name for name in _INDEX_LOGINS.split()]
            # A link may lead to a file that is not private, such as `.env.example`.
            secret += [file for file in dotenvs if not file.is_symlink()]
        hidden = _existing([*map(Path, _SHARED), self.checkout, *self.private, *secret])
        shown = [*self._programs(command, env, hidden), self.git_folder, Path("/etc/resolv.conf")]
        shown.append(work.worktree / ".git")
        writable = [work.worktree, work.scratch, work.cache]
        writable += [home / name for name in _SET_UP_MAY_WRITE if setting_up]
        mounts: dict[Path, tuple[str | Path, ...]]
        mounts = {path: ("--ro-bind", path) for path in _existing(shown)}
        mounts |= {path: ("--bind", path) for path in _existing(writable)}
        # Git's config is hidden because a remote's address may contain a token.
        for path in hidden + _existing([self.git_folder / "config"]):
            mounts[path] = ("--tmpfs",) if path.is_dir() else ("--ro-bind", work.blank)
        # A later mount covers an earlier one, so a folder must be mounted before its contents.
        options = (str(part) for path in sorted(mounts) for part in (*mounts[path], path))
        online = ["--share-net"] if setting_up or network else []
        return ["bwrap", *_ISOLATION, *online, *options, "--chdir", str(work.worktree), "--"]

    def _programs(
        self, command: str, env: Mapping[str, str], hidden: Sequence[Path]
    ) -> Iterator[Path]:
        """Yields the installations in hidden folders that the command needs, such as a venv."""
        named = (Path(it).parent for it in re.findall(r"(?<![\w.$}])/[^\s\"';&|]+", command))
        for folder in _existing([*map(Path, env.get("PATH", "").split(os.pathsep)), *named]):
            if (folder.parent / "pyvenv.cfg").is_file() and folder.parent != self.checkout:
                yield folder.parent
            elif folder.name == "bin" and not folder.is_relative_to(self.checkout):
                whole = not any(it.is_relative_to(folder.parent) for it in hidden)
                if any(map(folder.is_relative_to, hidden)):
                    yield folder.parent if whole else folder


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [path.resolve() for path in paths if path.is_absolute() and os.access(path, os.F_OK)]


def set_up_env(
    environ: Mapping[str, str], work: WorkFolder, checkout: Path, secrets: Collection[str]
) -> dict[str, str]:
    """The user's variables, without their keys and without their checkout on `PATH`."""
    real = [secret for secret in secrets if len(secret) >= MIN_SECRET_CHARS]
    kept = {
        name: value
        for name, value in environ.items()
        if not _DROPPED.search(name) and not any(secret in value for secret in real)
    }
    folders = map(Path, environ.get("PATH", os.defpath).split(os.pathsep))
    others = (
        it for it in folders if it.is_absolute() and not it.resolve().is_relative_to(checkout)
    )
    own = (work.worktree / ".venv/bin", work.worktree / "node_modules/.bin")
    return kept | {
        "PATH": os.pathsep.join(map(str, (*own, *others))),
        "TMPDIR": str(work.temp),
        "NO_COLOR": "1",
        "CI": "1",
        # With hard links, an edit of an installed file would reach uv's cache and the next set-up.
        "UV_LINK_MODE": "copy",
    }


def implementer_env(environ: Mapping[str, str], work: WorkFolder) -> dict[str, str]:
    """The user's variables, keys included: their coding agent needs its login."""
    kept = {name: it for name, it in environ.items() if not _LEADS_TO_CHECKOUT.fullmatch(name)}
    return kept | {"BCREW_TEST_REPORT": str(work.report)}


def secret_values(environ: Mapping[str, str]) -> set[str]:
    return {it for name, it in environ.items() if re.search(rf"{_SECRET_NAME}$", name.upper())}


def cache_env(work: WorkFolder) -> dict[str, str]:
    """Moves the package caches out of the home folder, which is read-only in the sandbox."""
    names = ("XDG_CACHE_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache", "GOMODCACHE")
    return {name: str(work.cache / name.lower()) for name in names}


def testing_env(env: Mapping[str, str], work: WorkFolder, checkout: Path) -> dict[str, str]:
    """Drops URLs with a password: the set-up may need those, but a model's code does not."""
    pytest_options = (
        f"--junitxml={work.report}",
        "--override-ini=junit_family=xunit1",
        "--continue-on-collection-errors",
        "--maxfail=0",
    )
    return {name: value for name, value in env.items() if not _LOGIN_IN_URL.search(value)} | {
        "PYTEST_ADDOPTS": shlex.join(pytest_options),
        "PYTHONPATH": str(work.python_hook.parent),
        "BCREW_TEST_REPORT": str(work.report),
        "BCREW_CHECKOUT": str(checkout),
        "BCREW_WORKTREE": str(work.worktree),
        "BCREW_STRAYS": str(work.strays),
    }
