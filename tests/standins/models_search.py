"""How OpenAI's Responses API and Anthropic's Messages word a reply that searched the web."""

from dataclasses import dataclass

RESULT_TOKENS = 5_000
OUTPUT_TOKENS = 80
UNCITED_URL = "https://uncited.example/result"
"""Among each search's results, and never cited."""


@dataclass(frozen=True)
class Page:
    url: str = "https://bikes.example/prices"
    title: str = "Cargo bike prices"
    excerpt: str = "The Hauler costs 4,200 euros, VAT included."
    report: str = "A cargo bike costs about 4,200 euros."


@dataclass(frozen=True)
class Searched:
    pages: tuple[Page, ...] = (Page(),)
    searches: int = 1
    """As many of these as the request allows are made."""
    error: str = ""
    """Anthropic's code for one more search, which failed. OpenAI says only that it failed."""
    closing: str = ""
    """Text with no citation."""
    paused: bool = False
    """Anthropic stops before it writes, with one more search asked for."""

    def body(self, request):
        made = min(self.searches, request.searches_allowed)
        usage = {
            "input_tokens": request.tokens + made * RESULT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
        }
        word = self._message if request.api == "anthropic" else self._response
        return {"id": "reply_1", "model": request.model} | word(made, usage)

    def _response(self, made, usage):
        action = {
            "type": "search",
            "query": "bikes",
            "sources": [{"type": "url", "url": UNCITED_URL}],
        }
        calls = [
            {"type": "web_search_call", "id": f"ws_{n}", "status": status, "action": action}
            for n, status in enumerate(["completed"] * made + ["failed"] * bool(self.error))
        ]
        text, annotations = "", []
        for page in self.pages:
            text += f"- {page.report} "
            link = f"([source]({page.url}))"
            span = {"start_index": len(text), "end_index": len(text + link)}
            annotations.append(
                {"type": "url_citation", "url": page.url, "title": page.title} | span
            )
            text += f"{link}\n"
        part = {"type": "output_text", "text": text + self.closing, "annotations": annotations}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        return {
            "object": "response",
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "output": [*calls, message | {"content": [part]}],
            "usage": usage,
        }

    def _message(self, made, usage):
        urls = [*(page.url for page in self.pages), UNCITED_URL]
        found = [
            {"type": "web_search_result", "url": it, "title": "Result", "encrypted_content": "Eq0"}
            for it in urls
        ]
        failed = {"type": "web_search_tool_result_error", "error_code": self.error}
        content = []
        for n, outcome in enumerate([found] * made + [failed] * bool(self.error)):
            result = {"type": "web_search_tool_result", "tool_use_id": f"srv_{n}"}
            content += [_tool_use(f"srv_{n}"), result | {"content": outcome}]
        written = [*map(_cited, self.pages), {"type": "text", "text": self.closing or "\n"}]
        counts = {"web_search_requests": made, "web_fetch_requests": 0}
        return {
            "type": "message",
            "role": "assistant",
            "content": content + ([_tool_use("srv_next")] if self.paused else written),
            "stop_reason": "pause_turn" if self.paused else "end_turn",
            "usage": usage | {"server_tool_use": counts},
        }


def _tool_use(name):
    return {
        "type": "server_tool_use",
        "id": name,
        "name": "web_search",
        "input": {"query": "bikes"},
    }


def _cited(page):
    citation = {"type": "web_search_result_location", "url": page.url, "title": page.title}
    citation |= {"cited_text": page.excerpt, "encrypted_index": "Eo8"}
    return {"type": "text", "text": page.report, "citations": [citation]}
