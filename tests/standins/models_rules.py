"""The requests that the real model APIs answer with 400."""

import re

_COMMON = {"model", "messages", "stream", "max_tokens"}
_FIELDS = {
    "openai": _COMMON
    | {"max_completion_tokens", "stream_options", "reasoning_effort", "response_format"}
    | {"prompt_cache_key", "prompt_cache_options"},
    "anthropic": _COMMON | {"system", "thinking", "output_config", "tools", "tool_choice"},
    "responses": {"model", "instructions", "input", "reasoning", "store"}
    | {"tools", "max_tool_calls", "max_output_tokens"},
}
_REFUSED_THINKING = {
    "gpt-6.2-sol": {"none"},
    "gpt-5.6-luna": {"minimal"},
    "claude-sonnet-5-5": {"disabled"},
    "claude-sonnet-5-6": {"disabled", "between_tools"},
}


def broken_rule(api, body, unknown_fields):
    """The complaint about `body`, or None."""
    own = {"openai": _chat, "responses": _responses, "anthropic": _messages}[api](body)
    return next(_common(api, body, unknown_fields), None) or next(own, None)


def _common(api, body, unknown_fields):
    names = {name for node in _objects(body) for name in node}
    for name in sorted((body.keys() - _FIELDS[api]) | (names & set(unknown_fields))):
        yield f"Unknown parameter: '{name}'."
    messages = body["input" if api == "responses" else "messages"]
    # A turn that was paused during a search is sent back as it is.
    if messages[-1]["role"] != "user" and "tools" not in body:
        yield "The conversation must end with a user message."
    if not all(re.fullmatch(r"[\w-]+", m.get("name", "-"), re.ASCII) for m in messages):
        yield "A message's 'name' does not match the pattern."
    for node in _objects(body):
        if node.get("type") == "text" and not node["text"].strip():
            yield "Text content blocks must be non-empty."
        if node.get("type") == "object" and node.get("additionalProperties") is not False:
            yield "Invalid schema: 'additionalProperties' must be false."


def _chat(body):
    model, effort = body["model"], body.get("reasoning_effort")
    if "max_tokens" in body and model.startswith(("gpt-5", "gpt-6")):
        yield "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if effort in _REFUSED_THINKING.get(model, ()):
        yield f"Unsupported value: 'reasoning_effort' does not support '{effort}' with this model."
    for node in _objects(body.get("response_format")):
        if node.get("type") == "object" and set(node.get("required", ())) != set(
            node["properties"]
        ):
            yield "Invalid schema: 'required' must list every property."


def _responses(body):
    effort = body.get("reasoning", {}).get("effort")
    if effort in _REFUSED_THINKING.get(body["model"], ()):
        yield f"Unsupported value: 'reasoning.effort' does not support '{effort}' with this model."


def _messages(body):
    thinking = body.get("thinking", {}).get("type")
    if any(tool.get("max_uses", 1) < 1 for tool in body.get("tools", ())):
        yield "tools.0.max_uses: Input should be greater than 0"
    if "max_tokens" not in body:
        yield "max_tokens: Field required"
    if any(message["role"] == "system" for message in body["messages"]):
        yield "Unexpected role 'system'."
    if thinking in _REFUSED_THINKING.get(body["model"], ()):
        yield f"thinking.type: '{thinking}' is not supported for this model."
    if sum("cache_control" in node for node in _objects(body)) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    if any(node.keys() & {"minimum", "maximum"} for node in _objects(body.get("output_config"))):
        yield "output_config.format.schema: numeric bounds are not supported."


def _objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)
