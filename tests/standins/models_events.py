"""How each model API words a streamed reply and an error. A chunk counts as one token."""

import json

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _error_type(refusal):
    return refusal.type or _ERROR_TYPES.get(refusal.status, "api_error")


class ChatEvents:
    def __init__(self, request, reply):
        self.request = request
        self.reply = reply

    @staticmethod
    def error(refusal):
        fields = {"message": refusal.message, "type": _error_type(refusal), "code": refusal.code}
        return {"error": fields}

    def start(self):
        thought = self._delta(reasoning_content=self.reply.reasoning) * bool(self.reply.reasoning)
        return self._delta(role="assistant", content="") + thought

    def text(self, chunk):
        return self._delta(content=chunk)

    def ping(self):
        return self._delta()

    def failure(self, refusal):
        return f"data: {json.dumps(self.error(refusal))}\n\n"

    def finish(self):
        asked = self.request.body.get("stream_options", {}).get("include_usage")
        usage = self._chunk(choices=[], usage=self._usage()) if asked and self.reply.usage else ""
        return self._delta(self.reply.finish) + usage + "data: [DONE]\n\n"

    def _usage(self):
        return {
            "prompt_tokens": self.request.tokens,
            "completion_tokens": len(self.reply.chunks),
            "total_tokens": self.request.tokens + len(self.reply.chunks),
            "prompt_tokens_details": {"cached_tokens": self.reply.cached_tokens},
        }

    def _delta(self, finish=None, **delta):
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def _chunk(self, **fields):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0}
        chunk = head | {"model": self.request.model} | fields
        return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n"


class MessagesEvents:
    def __init__(self, request, reply):
        self.request = request
        self.reply = reply
        self.index = 1 if reply.reasoning else 0

    @staticmethod
    def error(refusal):
        details = {"details": {"error_code": refusal.code}} if refusal.code else {}
        fields = {"type": _error_type(refusal), "message": refusal.message, **details}
        return {"type": "error", "error": fields}

    def start(self):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
        message |= {"model": self.request.model} | self._usage(
            input_tokens=self.request.tokens - self.reply.cached_tokens,
            cache_read_input_tokens=self.reply.cached_tokens,
            output_tokens=1,
        )
        block = {"type": "text", "text": ""}
        opening = _event("content_block_start", index=self.index, content_block=block)
        return _event("message_start", message=message) + self._thinking() + opening

    def text(self, chunk):
        delta = {"type": "text_delta", "text": chunk}
        return _event("content_block_delta", index=self.index, delta=delta)

    def ping(self):
        return _event("ping")

    def failure(self, refusal):
        return _event("error", error=self.error(refusal)["error"])

    def finish(self):
        finish = self.reply.finish
        delta = {"stop_reason": {"stop": "end_turn", "length": "max_tokens"}.get(finish, finish)}
        usage = self._usage(output_tokens=len(self.reply.chunks))
        return (
            _event("content_block_stop", index=self.index)
            + _event("message_delta", delta=delta, **usage)
            + _event("message_stop")
        )

    def _thinking(self):
        if not self.reply.reasoning:
            return ""
        block = {"type": "thinking", "thinking": ""}
        delta = {"type": "thinking_delta", "thinking": self.reply.reasoning}
        return (
            _event("content_block_start", index=0, content_block=block)
            + _event("content_block_delta", index=0, delta=delta)
            + _event("content_block_stop", index=0)
        )

    def _usage(self, **counts):
        return {"usage": counts} if self.reply.usage else {}


def _event(name, **fields):
    return f"event: {name}\ndata: {json.dumps({'type': name, **fields}, ensure_ascii=False)}\n\n"


FORMATS = {"openai": ChatEvents, "responses": ChatEvents, "anthropic": MessagesEvents}
