"""Plans a debate's decision as a checklist. A chat can reach this, so it uses no repository."""

from collections.abc import Callable, Container
from pathlib import Path

from bcrew.i18n import tr
from bcrew.presenter import escape_markdown, fault_text
from bcrew_agents.roles import load_role
from bcrew_engine.builder.assignments import plan_without_repository
from bcrew_engine.builder.contracts import Plan
from bcrew_engine.builder.planning import bullets, request_from, went_on
from bcrew_engine.builder.tool_loop import RoleRunner
from bcrew_engine.calls import Caller
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import ModelError, Unavailable
from bcrew_engine.language import write_in
from bcrew_engine.text import paragraphs


async def plan_checklist(debate: Debate, caller: Caller, home: Path | None = None) -> str:
    """Returns Markdown. With `home`, the user's own Planner replaces the built-in one."""
    text = checklist("R1", await plan_for(debate, caller, home), escape_markdown, strong="**")
    warning = age_warning(debate)
    return paragraphs(warning and f"⚠️ {warning}", text)


def age_warning(debate: Debate) -> str:
    """Empty unless a plan would follow an answer that the debate has left behind."""
    followed = debate.answer or debate.verdict
    if debate.outcome or not followed:
        return ""
    if debate.record_is_outdated:
        return tr("record.edited")
    return tr("plan.older_answer") if went_on(debate, followed.heard) else ""


async def plan_for(debate: Debate, caller: Caller, home: Path | None) -> Plan:
    assignment = plan_without_repository(request_from(debate))
    language = write_in(debate.opened.topic, debate.opened.rules.language)
    roles = RoleRunner(caller, {"planner": load_role("planner", home)}, language)
    try:
        return await roles.run(assignment)
    except ModelError as error:
        raise Unavailable("plan.no_model", cause=fault_text(error.fault)) from None


def checklist(
    request_id: str,
    plan: Plan,
    quote: Callable[[str], str] = str,
    *,
    strong: str = "",
    finished: Container[str] = (),
) -> str:
    # Use ☐ and ☑, because neither Slack nor Discord renders Markdown's task lists.
    lines = []
    for task in plan.tasks:
        box = "☑" if all(it.id in finished for it in task.subtasks) else "☐"
        lines.append(f"- {box} {strong}{task.id}{strong} {quote(task.title)}")
        for it in task.subtasks:
            proof = it.done_when and f" ({tr('plan.done_when', text=quote(it.done_when))})"
            proof += "" if it.kind == "change" else f" ({tr(f'plan.kind_{it.kind}')})"
            lines.append(
                f"  - {'☑' if it.id in finished else '☐'} {it.id} {quote(it.title)}{proof}"
            )
    return paragraphs(
        f"{strong}{request_id}{strong} {quote(plan.title)}",
        "\n".join(lines),
        bullets(map(quote, plan.assumptions), f"{strong}{tr('plan.assumptions')}{strong}")
        or tr("plan.no_assumptions"),
    )
