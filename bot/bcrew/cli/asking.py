"""Questions on standard error. Without a terminal, each answer is a line of standard input."""

import sys
from getpass import getpass

from bcrew_engine.text import printable


def at_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def ask(question: str, default: str = "", *, hidden: bool = False) -> str | None:
    """The answer, which is empty to take the default; None if a pipe has no more."""
    if not at_terminal():
        line = sys.stdin.buffer.readline() if sys.stdin else b""
        return line.decode("utf-8-sig", errors="replace").strip() if line else None
    prompt = printable(f"{question} [{default}]: " if default else f"{question}: ")
    try:
        if hidden:
            return getpass(prompt, sys.stderr).strip()
        print(prompt, end="", file=sys.stderr, flush=True)
        return input().strip()
    except (KeyboardInterrupt, EOFError):
        print(file=sys.stderr)
        raise
