"""The bodies that we send, checked against the parameter types that the SDKs publish."""

from collections.abc import Iterable
from dataclasses import replace
from types import UnionType
from typing import Literal, Required, Union, get_args, get_origin

import pytest
from anthropic.types.message_create_params import (
    MessageCreateParamsNonStreaming,
    MessageCreateParamsStreaming,
)
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from typing_extensions import get_type_hints, is_typeddict

from bcrew_engine.llm import ChatMessage, Image, Text, user_message
from standins.models import bid
from standins.models_rig import SPEECH, BoundedScore, rig
from standins.models_search import Searched

PARAMS = {"openai": CompletionCreateParamsStreaming, "anthropic": MessageCreateParamsStreaming}
PICTURE = replace(SPEECH, messages=user_message("Look:", Image(b"\x89PNG", "image/png"), "Well?"))
DIALOGUE = replace(
    SPEECH,
    system="",
    messages=(*user_message("Hi."), ChatMessage((Text("No."),), "assistant"), *SPEECH.messages),
)


def fits(value, kind):
    """Pydantic would not do: it skips `Iterable`s and the unknown keys of nested `TypedDict`s."""
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(fits(value, each) for each in args)
    if origin is Literal:
        return value in args
    if origin in (Iterable, list):
        return isinstance(value, list) and all(fits(item, args[0]) for item in value)
    if not is_typeddict(kind):
        return isinstance(value, origin or kind)
    fields, marked = get_type_hints(kind), get_type_hints(kind, include_extras=True)
    required = {name for name, each in marked.items() if get_origin(each) is Required}
    return (
        isinstance(value, dict)
        and required <= value.keys() <= fields.keys()
        and all(fits(item, fields[name]) for name, item in value.items())
    )


@pytest.mark.parametrize(
    "model",
    [
        *("openai", "openai:gpt-6.2-sol", "google", "ollama"),
        *("anthropic", "anthropic:claude-haiku-5-5", "anthropic:claude-sonnet-5-6"),
    ],
)
async def test_every_kind_of_request_fits_the_sdks_types(model):
    async with rig(model, bid(40)) as on:
        for request in (SPEECH, PICTURE, DIALOGUE):
            await on.speak(request)
        await on.score(BoundedScore)
    assert on.statuses == [200] * 4
    for request in on.server.requests:
        assert fits(request.body, PARAMS[request.api]), request.body


@pytest.mark.parametrize(
    ("model", "params"),
    [("openai", ResponseCreateParamsNonStreaming), ("anthropic", MessageCreateParamsNonStreaming)],
)
async def test_a_search_and_the_rest_of_a_paused_one_fit_the_sdks_types(model, params):
    answers = iter([Searched(searches=2, paused=True), Searched(searches=0)])
    async with rig(model, lambda _: next(answers)) as on:
        await on.search()
    for request in on.server.requests:
        assert fits(request.body, params), request.body


@pytest.mark.parametrize("api", PARAMS)
@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: body.update(nonsense=1),
        lambda body: body["messages"][-1]["content"][0].update(nonsense=1),
        lambda body: body["messages"][-1].update(role="narrator"),
        lambda body: body.update(max_tokens="many"),
        lambda body: body.pop("model"),
    ],
    ids=["unknown field", "unknown nested field", "unknown value", "wrong type", "missing field"],
)
async def test_the_check_catches_nonsense(api, spoil):
    async with rig(api, "Hello.") as on:
        await on.speak()
    assert fits(on.body, PARAMS[api])
    spoil(on.body)
    assert not fits(on.body, PARAMS[api])


@pytest.mark.parametrize(
    ("api", "image"),
    [
        ("openai", {"image_url": {"url": "data:image/png;base64,iVBORw=="}}),
        (
            "anthropic",
            {"source": {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}},
        ),
    ],
)
async def test_an_image_is_sent_in_its_place_between_the_texts(api, image):
    async with rig(api, "A bicycle.") as on:
        await on.speak(PICTURE)
    before, sent, after = on.body["messages"][-1]["content"]
    assert (before["text"], after["text"]) == ("Look:", "Well?")
    assert image.items() <= sent.items()
