"""What Slack does with a message: which it refuses, whom it notifies, and what readers see."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_BARE_MENTION = re.compile(r"(?<![\w/])@(\w+)")
WORKSPACE_URL = "https://bakery.slack.com/"
_OWN_LINK = re.compile(rf"<{re.escape(WORKSPACE_URL)}archives/\w+/p\d+")
_BROADCASTS = {"here", "channel", "everyone"}


def broken_limits(message: dict) -> Iterator[tuple[str, str]]:
    """Slack's error code and a description, for each limit that `message` breaks."""
    blocks = message.get("blocks") or []
    if not blocks and not message.get("text"):
        yield "no_text", "an empty message"
    if _length(message.get("text") or "") > 4000:
        yield "msg_too_long", "text over 4,000 characters"
    if len(blocks) > 50:
        yield "invalid_blocks", "over 50 blocks"
    if sum(_length(text["text"]) for text in _texts(blocks)) > 13_000:
        yield "msg_blocks_too_long", "blocks over 13,000 characters"
    for block in blocks:
        for fault in _block_faults(block):
            yield "invalid_blocks", fault
    if not re.fullmatch(r":[\w+-]+:", message.get("icon_emoji") or ":none:"):
        yield "invalid_arguments", "icon_emoji is not a :shortcode:"


def _block_faults(block: dict) -> Iterator[str]:
    for text in _texts(block):
        if not text["text"] or (text["type"] != "text" and _length(text["text"]) > 3000):
            yield f"a {block['type']} text that is empty or over 3,000 characters"
    if block["type"] == "actions":
        buttons = block["elements"]
        if not 0 < len(buttons) <= 25 or len({b["action_id"] for b in buttons}) < len(buttons):
            yield "no buttons, over 25, or two with one action_id"
        if any(_length(b["text"]["text"]) > 75 or _length(b["value"]) > 2000 for b in buttons):
            yield "a button label over 75 characters or a value over 2,000"


def notified(message: dict, names: dict[str, str]) -> list[str]:
    """Everyone whom `message` pings. Where Slack's documents are silent, assume that it does."""
    parses = bool(message.get("link_names")) or message.get("parse") == "full"
    found = list(_mentions(message.get("text") or "", names, bare=parses))
    for text in _texts(message.get("blocks")):
        if text["type"] != "text":
            bare = text["type"] == "mrkdwn" and not text.get("verbatim")
            found += _mentions(text["text"], names, bare=bare)
    return list(dict.fromkeys(found))


def _mentions(text: str, names: dict[str, str], *, bare: bool) -> Iterator[str]:
    for target, _ in _TOKEN.findall(text):
        if target.startswith("@"):
            yield names.get(target[1:], target)
        elif target.startswith("!"):
            yield "@" + target[1:]
    for name in _BARE_MENTION.findall(_TOKEN.sub("", text)) if bare else ():
        if name in _BROADCASTS:
            yield f"@{name}"
        elif name in names.values():
            yield name


def unfurls(message: dict, *, edit: bool) -> bool:
    """An edit has no switch against previews, so assume that Slack fetches any outside link."""
    texts = [{"text": message.get("text") or "", "verbatim": message.get("parse") == "none"}]
    texts += _texts(message.get("blocks"))
    if edit:
        marked = [text for text in texts if text.get("type", "mrkdwn") == "mrkdwn"]
        return any(
            re.search("<http" if t.get("verbatim") else "http", _OWN_LINK.sub("", t["text"]))
            for t in marked
        )
    switched_off = message.get("unfurl_links") is False and message.get("unfurl_media") is False
    return not switched_off and any(re.search("https?://", text["text"]) for text in texts)


def links_in(blocks: list[dict]) -> list[str]:
    marked = (text["text"] for text in _texts(blocks) if text["type"] == "mrkdwn")
    targets = (target for text in marked for target, _ in _TOKEN.findall(text))
    return [_decoded(target, {}) for target in targets if target.startswith("http")]


def shown(blocks: list[dict], names: dict[str, str]) -> str:
    """The text of `blocks` as a reader sees it, with the marks of emphasis left in."""
    return "\n".join(
        text["text"] if text["type"] == "text" else _decoded(text["text"], names)
        for text in _texts(blocks)
    )


def _decoded(text: str, names: dict[str, str]) -> str:
    def label(token: re.Match) -> str:
        return f"@{names[token[1][1:]]}" if token[1][1:] in names else token[2] or token[1]

    return _TOKEN.sub(label, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _texts(node: object) -> Iterator[dict]:
    if isinstance(node, dict) and node.get("type") in {"mrkdwn", "plain_text", "text"}:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _texts(child)


def _length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
