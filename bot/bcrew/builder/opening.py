"""A new build, or an old one under new terms."""

from collections.abc import Mapping
from typing import Any

from bcrew_adapters.workspace.detection import detect
from bcrew_adapters.workspace.repository import Repository
from bcrew_engine.builder.state import Build, Terms
from bcrew_engine.errors import BadInput
from bcrew_engine.text import printable

MAX_REQUEST_CHARS = 40_000
Given = Mapping[str, Any]
"""A command's options, by name. Those that were left out are None."""


def checked_request(text: str, *, may_be_empty: bool) -> str:
    text = printable(text).strip()
    if not text and not may_be_empty:
        raise BadInput("build.no_request")
    if len(text) > MAX_REQUEST_CHARS:
        raise BadInput("build.long_request", length=len(text), limit=MAX_REQUEST_CHARS)
    return text


def terms_for(repository: Repository, given: Given) -> Terms:
    given = _terms_in(given)
    own_runner = "test_command" in given
    setup, test = detect(set(repository.files()), repository.committed, own_runner=own_runner)
    return _checked(Terms(**{"setup_command": setup, "test_command": test, **given}))


def new_build(
    repository: Repository, request_id: str, request: str, debate: str | None, terms: Terms
) -> Build:
    head = repository.head()
    # The start of a decision's request is the same words each time.
    about = request.partition("\n")[0].rpartition("decision: ")[2] if debate else request
    return Build(
        id=request_id,
        request=request,
        debate=debate,
        branch=repository.free_branch(request_id, about),
        base=head,
        head=head,
        terms=terms,
    )


def resumed(build: Build, given: Given) -> Build:
    """A failed subtask gets its attempts afresh. Other commands need another baseline."""
    old, new = build.terms, _checked(build.terms.model_copy(update=_terms_in(given)))
    changes: dict[str, object] = {"terms": new}
    if build.attempts >= min(old.attempts, new.attempts):
        changes["attempts"] = 0
    if (old.setup_command, old.test_command) != (new.setup_command, new.test_command):
        changes |= {"standard": None, "red": None, "draft": "", "green": None}
        if build.phase not in ("plan", "agree", "done"):
            changes["phase"] = "setup"
    return build.model_copy(update=changes)


def _terms_in(given: Given) -> Given:
    return {name: given[name] for name in Terms.model_fields if given.get(name) is not None}


def _checked(terms: Terms) -> Terms:
    if not terms.test_command.strip():
        raise BadInput("build.no_test_command")
    return terms
