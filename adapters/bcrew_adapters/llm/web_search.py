"""A model's call with its provider's web search: OpenAI's Responses API, or Anthropic's Messages.

The reply is asked for in one piece. Nobody watches it arrive, a search is silent anyway, and a turn
that Anthropic has paused must be sent back as it came.
"""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bcrew_adapters.llm.capabilities import Attempt, Capabilities
from bcrew_adapters.llm.catalog import PROVIDERS, ModelRef
from bcrew_adapters.llm.errors import RequestError, server_error
from bcrew_adapters.llm.servers import Connection
from bcrew_adapters.urls import is_url
from bcrew_engine.errors import ModelError
from bcrew_engine.llm import SEARCH_RESULT_TOKENS, CitedPage, Meter, Request
from bcrew_engine.types import Usage

if TYPE_CHECKING:
    from bcrew_adapters.llm.client import Client

Json = dict[str, Any]

SEARCH_S = 90
"""How much longer than the usual time limit a call that searches may take."""
_MOST_PAUSES = 3
_LONGEST_URL = 2_000
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)
_NOT_OFFERED = (400, 403, 404, 405, 422, 501)
_BUSY_CODES = ("unavailable", "too_many_requests")
_MARKDOWN_LINK = re.compile(r"(\()?\[([^\[\]]*)\]\(https?://\S{1,2000}\)")


@dataclass(frozen=True)
class _Turn:
    """What one request brought."""

    usage: Usage
    citations: list[CitedPage]
    error: RequestError | None = None
    """A search that failed, or a reply that ended early, although the status was 200."""
    paused: list[Json] | None = None
    """The content to send back, if the model has more to do."""


class RemoteSearcher:
    def __init__(self, ref: ModelRef, connection: Connection, timeout_s: float) -> None:
        self._name = str(ref)
        self._connection = connection
        self._timeout_s = timeout_s + SEARCH_S
        self._capabilities = Capabilities(ref, official=connection.official)
        self._api = _Messages() if PROVIDERS[ref.provider].api == "messages" else _Responses()

    async def search(self, request: Request, most: int, meter: Meter) -> list[CitedPage]:
        attempt = self._capabilities.first_attempt(request, None)
        # A model may think between searches, whatever it is told.
        attempt = replace(attempt, features=frozenset(), always_thinks=True)
        try:
            client = await self._connection.open()
            async with asyncio.timeout(self._timeout_s):
                return await self._search(client, attempt, most, meter)
        except TimeoutError:
            fault = self._connection.fault(RequestError("timeout"), self._name)
            raise ModelError(fault.model_copy(update={"waited_s": self._timeout_s})) from None
        except RequestError as error:
            if _means_no_search(error):
                error.cause = "no_search"
            fault = self._connection.fault(error, self._name)
            raise ModelError(fault, retry_after_s=error.retry_after_s) from None

    async def _search(
        self, client: "Client", attempt: Attempt, most: int, meter: Meter
    ) -> list[CitedPage]:
        """Whatever was cited is kept, even if another search of the same call failed."""
        turns: list[_Turn] = []
        while not turns or (turns[-1].paused is not None and len(turns) <= _MOST_PAUSES):
            left = max(0, most - sum(it.usage.searches for it in turns))
            try:
                turns.append(await self._send(client, attempt, left, turns, meter))
            except RequestError as error:
                if other := self._capabilities.with_other_thinking(attempt, error):
                    attempt = other
                elif any(it.citations for it in turns):
                    break
                else:
                    raise
        citations = [it for turn in turns for it in turn.citations if _is_page(it.url)]
        errors = [turn.error for turn in turns if turn.error]
        if turns[-1].paused is not None:
            errors.append(RequestError("invalid", "the search kept pausing"))
        if errors and not citations:
            raise errors[0]
        return citations

    async def _send(
        self, client: "Client", attempt: Attempt, most: int, earlier: list[_Turn], meter: Meter
    ) -> _Turn:
        # A paused turn's tokens cover the prompt and all that is sent back with it.
        prompt = earlier[-1].usage.tokens if earlier else attempt.request.input_tokens
        # The model reads the prompt and the results so far once more after each search.
        reading = sum(prompt + done * SEARCH_RESULT_TOKENS for done in range(most + 1))
        await meter.reserve(reading + attempt.output_tokens)
        paused = [block for turn in earlier for block in turn.paused or ()]
        # If no counts come back, the request may well be running, and has probably searched.
        usage: Usage | None = Usage(
            model=self._name,
            input_tokens=prompt + min(most, 1) * SEARCH_RESULT_TOKENS,
            output_tokens=0,
            searches=min(most, 1),
            estimated=True,
        )
        try:
            reply = await client.ask(*self._api.request(client, attempt, most, paused))
            if reply.get("error") and not reply.get("output"):
                raise server_error(reply, None, {})
            turn = self._api.read(reply, self._name)
            if not turn.usage.input_tokens:
                guess = prompt + turn.usage.searches * SEARCH_RESULT_TOKENS
                counts = turn.usage.model_copy(update={"input_tokens": guess, "estimated": True})
                turn = replace(turn, usage=counts)
            usage = turn.usage
            return turn
        except RequestError as error:
            usage = usage if error.cause == "invalid" else None  # A rejection costs nothing.
            raise
        except _UNREADABLE:
            raise RequestError("invalid", "the reply could not be read") from None
        finally:
            if usage:
                meter(usage)


class _Responses:
    def request(
        self, client: "Client", attempt: Attempt, most: int, paused: list[Json]
    ) -> tuple[str, Json]:
        body: Json = {
            "model": attempt.model,
            "instructions": attempt.request.system,
            "input": [{"role": it.role, "content": it.text} for it in attempt.request.messages],
            # With no `user_location`, OpenAI searches as if from the United States.
            "tools": [{"type": "web_search", "user_location": {"type": "approximate"}}],
            "max_tool_calls": most,
            "max_output_tokens": attempt.output_tokens,
            "store": False,
        }
        if attempt.thinking:
            body["reasoning"] = {"effort": attempt.thinking}
        return "/responses", body

    def read(self, reply: Json, model: str) -> _Turn:
        output, counts = reply["output"], reply.get("usage") or {}
        calls = [it for it in output if it["type"] == "web_search_call"]
        made = [it for it in calls if it.get("status") != "failed"]
        usage = Usage(
            model=model,
            input_tokens=counts.get("input_tokens") or 0,
            output_tokens=counts.get("output_tokens") or 0,
            cached_tokens=(counts.get("input_tokens_details") or {}).get("cached_tokens") or 0,
            # The other actions open a page or look inside one.
            searches=sum((it.get("action") or {}).get("type", "search") == "search" for it in made),
        )
        parts = [part for it in output if it["type"] == "message" for part in it["content"]]
        error = None
        if reply.get("error"):
            error = server_error(reply, None, {})
        elif any(it["type"] == "function_call" for it in output):
            error = RequestError("no_search")  # The server left the searching to us.
        elif len(made) < len(calls):
            error = RequestError("busy", "the search failed")
        elif any(part["type"] == "refusal" for part in parts):
            error = _ended_early("refusal")
        elif details := reply.get("incomplete_details"):
            error = _ended_early(details.get("reason"))
        return _Turn(usage, [it for part in parts for it in self._citations(part)], error)

    def _citations(self, part: Json) -> Iterator[CitedPage]:
        """An annotation marks the link that follows a claim, so the claim is the text before it."""
        cited = [it for it in part.get("annotations") or () if it["type"] == "url_citation"]
        start, report = 0, ""
        for it in sorted(cited, key=lambda it: it["end_index"]):
            text, end = part["text"], it["end_index"]
            line = text.rfind("\n", 0, len(text[: it["start_index"]].rstrip())) + 1
            claim = _claim(text[max(start, line) : end])
            # Several links may follow one claim.
            start, report = end, claim if any(map(str.isalnum, claim)) else report
            yield CitedPage(str(it["url"]), str(it.get("title") or ""), report)


class _Messages:
    def request(
        self, client: "Client", attempt: Attempt, most: int, paused: list[Json]
    ) -> tuple[str, Json]:
        path, body = client.request_for(attempt)
        tool = {"type": "web_search_20250305", "name": "web_search", "max_uses": max(most, 1)}
        body["tools"] = [tool]
        if not most:
            # The limit is for each request and cannot be 0. A search that was asked for is dropped.
            body["tool_choice"] = {"type": "none"}
            done = {it.get("tool_use_id") for it in paused}
            paused = [it for it in paused if it["type"] != "server_tool_use" or it["id"] in done]
        if paused:
            body["messages"].append({"role": "assistant", "content": paused})
        return path, body

    def read(self, reply: Json, model: str) -> _Turn:
        content, counts, stop = reply["content"], reply.get("usage") or {}, reply.get("stop_reason")
        results = [it["content"] for it in content if it["type"] == "web_search_tool_result"]
        codes = [it["error_code"] for it in results if isinstance(it, dict)]
        cached = counts.get("cache_read_input_tokens") or 0
        written = counts.get("cache_creation_input_tokens") or 0
        tool_use = counts.get("server_tool_use") or {}
        usage = Usage(
            model=model,
            input_tokens=(counts.get("input_tokens") or 0) + cached + written,
            output_tokens=counts.get("output_tokens") or 0,
            cached_tokens=cached,
            searches=tool_use.get("web_search_requests", len(results) - len(codes)),
        )
        citations = [
            CitedPage(
                str(it["url"]),
                str(it.get("title") or ""),
                _claim(block["text"]),
                str(it.get("cited_text") or ""),
            )
            for block in content
            if block["type"] == "text"
            for it in block.get("citations") or ()
            if it["type"] == "web_search_result_location"
        ]
        error = None
        if failed := [it for it in codes if it != "max_uses_exceeded"]:
            error = RequestError("busy" if failed[0] in _BUSY_CODES else "invalid", str(failed[0]))
        elif stop == "tool_use":
            error = RequestError("no_search")  # The server left the searching to us.
        elif stop not in (None, "end_turn", "pause_turn"):
            error = _ended_early(stop)
        return _Turn(usage, citations, error, content if stop == "pause_turn" else None)


def _claim(markdown: str) -> str:
    """Without its bullet and its links. A link in brackets is a citation, and goes whole."""
    text = _MARKDOWN_LINK.sub(lambda link: "" if link[1] else link[2], markdown)
    return re.sub(r"^[\s.,;]*([-*•]\s+)?", "", text).strip()


def _ended_early(reason: str | None) -> RequestError:
    if reason in ("refusal", "content_filter"):
        return RequestError("filtered")
    return RequestError("invalid", f"the reply ended early ({reason})")


def _is_page(url: str) -> bool:
    return is_url(url, "http") and len(url) <= _LONGEST_URL and url.isprintable() and " " not in url


def _means_no_search(error: RequestError) -> bool:
    """The model's other calls work, so what such a rejection objects to is the search."""
    unexplained = error.cause in ("refused", "bad_key", "unknown_model", "busy")
    return error.cause == "bad_address" or (unexplained and error.status in _NOT_OFFERED)
