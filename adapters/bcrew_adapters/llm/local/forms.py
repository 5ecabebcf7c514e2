"""Forms, filled in by a model that is too small to follow their own prompts."""

from typing import Any

from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.prompts import Prompt
from bcrew_engine.forms import Fields, Form, json_fields
from bcrew_engine.prompt import join


async def answer(call: Call, form: Form[Any], context_tokens: int) -> Fields:
    prompt = form.prompt(context_tokens)
    text = await call.render(Prompt(join(prompt.shared, prompt.tail), "", prompt.system))
    reply = await call.complete(text, json_schema=prompt.schema, n_predict=prompt.max_output_tokens)
    return json_fields(reply.text)
