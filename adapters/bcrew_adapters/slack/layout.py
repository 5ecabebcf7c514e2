"""The Block Kit layout of each message that we send.

Slack turns a bare `@here` into a ping in any section that is not verbatim, and fetches links
unless told not to, so every message is built here.
"""

from typing import Any

from bcrew_adapters.chat.split import utf16_length
from bcrew_adapters.chat.surface import Button, Post
from bcrew_adapters.slack.markup import ZERO_WIDTH, escape, sections
from bcrew_engine.text import one_line, printable
from bcrew_engine.types import Agent

Json = dict[str, Any]

_KEY_PREFIX = "bcrew:"
_NAME_LIMIT = 80
_LABEL_LIMIT = 75
_PREVIEW_LIMIT = 300
# Slack refuses a message whose blocks come to about 13,000 characters.
_RETURNED_LIMIT = 9000


def name_of(agent: Agent) -> str:
    return one_line(agent.name, _NAME_LIMIT)


def thread_post(post: Post, *, signed: bool) -> Json:
    """`signed` writes the agent's name above the text, for when the post cannot bear it."""
    blocks = [_section(post.text)]
    preview = post.text
    if post.agent:
        preview = f"{escape(name_of(post.agent))}: {post.text}"
        if signed:
            blocks.insert(0, _small(f"{post.agent.emoji} {name_of(post.agent)}"))
    if post.footnote.strip():
        blocks.append(_small(post.footnote))
    if post.buttons:
        buttons = [_button(index, button) for index, button in enumerate(post.buttons)]
        blocks.append({"type": "actions", "elements": buttons})
    metadata = {"event_type": "bcrew_post", "event_payload": {"key": post.key}}
    return {**keyed(_message(preview, blocks), post.key), "metadata": metadata}


def keyed(message: Json, key: str) -> Json:
    """Slack may drop metadata of a type that it does not know, but it keeps a block's id."""
    first, *rest = message["blocks"]
    return message | {"blocks": [first | {"block_id": _KEY_PREFIX + key}, *rest]}


def key_of(message: Json) -> str | None:
    block_id: str = (message.get("blocks") or [{}])[0].get("block_id", "")
    return block_id.removeprefix(_KEY_PREFIX) if block_id.startswith(_KEY_PREFIX) else None


def first_post(heading: str, topic: str, body: list[str]) -> Json:
    """`heading` is mrkdwn, the only text trusted with a mention. `body` is sections."""
    blocks = [_section(heading), _literal(topic, "rich_text_quote"), *map(_section, body)]
    return _message(escape(one_line(topic, _PREVIEW_LIMIT)), blocks)


def private_answer(sentence: str, typed: str) -> Json:
    """Slack has emptied the person's input box, so what they `typed` is shown for copying."""
    blocks = [_section(piece) for piece in sections(sentence, escape)]
    if typed and utf16_length(typed) <= _RETURNED_LIMIT:
        blocks.append(_literal(typed, "rich_text_preformatted"))
    preview = escape(one_line(sentence, _PREVIEW_LIMIT))
    return {**_message(preview, blocks), "response_type": "ephemeral"}


def _message(preview: str, blocks: list[Json]) -> Json:
    # With blocks, `text` is only for notifications and screen readers.
    text = preview or ZERO_WIDTH
    return {"text": text, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _section(mrkdwn: str) -> Json:
    # Slack refuses an empty section, and folds a long one unless it is expanded.
    text = {"type": "mrkdwn", "text": mrkdwn.strip() or ZERO_WIDTH, "verbatim": True}
    return {"type": "section", "text": text, "expand": True}


def _literal(text: str, style: str) -> Json:
    """Rich text is the one place where Slack reads no markup at all, not even `*` or `&amp;`."""
    element = {"type": style, "elements": [{"type": "text", "text": printable(text)}]}
    return {"type": "rich_text", "elements": [element]}


def _small(text: str) -> Json:
    return {"type": "context", "elements": [{"type": "plain_text", "text": escape(text)}]}


def _button(index: int, button: Button) -> Json:
    label = {"type": "plain_text", "text": one_line(escape(button.label), _LABEL_LIMIT)}
    return {"type": "button", "action_id": f"bcrew_{index}", "text": label, "value": button.command}
