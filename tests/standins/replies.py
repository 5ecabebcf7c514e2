"""Structured replies: any that fits a schema, or those of a debate about a bakery's bicycles."""

import json
import re
from itertools import count
from random import Random

_serial = count()


def filled(schema, rng=None):
    rng = rng or Random(next(_serial))
    if "enum" in schema:
        return rng.choice(schema["enum"])
    match schema["type"]:
        case "object":
            return {name: filled(part, rng) for name, part in schema["properties"].items()}
        case "array":
            return [filled(schema["items"], rng) for _ in range(rng.randint(1, 3))]
        case "string":
            return f"Text{next(_serial)}"
        case "boolean":
            return rng.random() < 0.5
    return rng.randint(1, 100)


WEIGHTS = {"Cost": 25, "Reach": 25, "Speed": 20, "Risk": 15, "Time to market": 10, "Fun": 5}
SCORES = {
    "Pilot one street": [9, 8, 8, 5, 9, 5],
    "Buy a van": [3, 10, 9, 6, 6, 4],
    "Do nothing": [10, 1, 1, 9, 10, 0],
}
OUTLOOK = {
    "reasons": ["It is cheap to undo."],
    "risks": [
        {"risk": "Rain", "probability": "high", "impact": "low", "mitigation": "Use sealed boxes."}
    ],
    "assumptions": ["Neighbours want bread at home."],
    "deferred": [{"what": "An app", "why": "There are no orders yet."}],
    "next_steps": ["Borrow a bicycle.", "Count the orders."],
}


def frame(options=tuple(SCORES), weights=WEIGHTS):
    def several(entries):
        return {"first": entries[0], "second": entries[1], "others": entries[2:]}

    return {
        "no_choice": "",
        "options": several(
            [{"name": it, "pros": ["Simple."], "cons": ["Slow."]} for it in options]
        ),
        "criteria": several([{"name": it, "best": "", "weight": weights[it]} for it in weights]),
    }


def sheet(prompt_text, scores=SCORES):
    """Each agent is shown the options in its own order, under keys that count places."""
    return {
        key: {"remark": f"On {name}."}
        | {f"criterion_{n}": score for n, score in enumerate(scores[name], 1)}
        for key, name in re.findall(r"^(option_\d): (.+?)\.", prompt_text, re.MULTILINE)
    }


DRAFT = "Deliver by bicycle, perhaps."
ANSWER = "Pilot one street. It is cheap to undo."


def written(prompt_text):
    """The first or last draft of the answer, or None if that is not what is asked for."""
    if "Write the final answer" in prompt_text or "Now answer the question" in prompt_text:
        return ANSWER
    return DRAFT if "\nWrite the answer." in prompt_text else None


def plainly(text):
    """Every message is input and is all constraint. One that begins with an id addresses it."""
    addressee = re.match(r"(\w+),|", text)[1] or "none"
    return {"intent": "input", "addressee": addressee, "constraints": [text], "preferences": []}


def reading(prompt_text, read=plainly):
    """Of one message, or of several that share a reading. `read` is given the text of each."""
    shared = re.findall(r"^<message number=(\d+)>\n(.*?)\n</message>", prompt_text, re.M | re.S)
    if not shared:
        return read(prompt_text.rpartition("<message>\n")[2].partition("\n</message>")[0])
    messages = [{"number": int(number)} | read(text) for number, text in shared]
    return {"messages": messages, "intent": "input", "addressee": "none"}


def answer(prompt_text, schema):
    keys = schema["properties"]
    if "intent" in keys:
        return reading(prompt_text)
    if "questions" in keys:
        return {"questions": []}
    if "mode" in keys:
        return {"mode": "decide"}
    if "relevant" in keys:
        return {"relevant": []}
    if "speeches" in keys:
        return {"speeches": []}
    if "option_1" in keys:
        return sheet(prompt_text)
    if "tasks" in keys:
        step = {"title": "Take orders", "done_when": "One is stored.", "kind": "change"}
        return {
            "title": "Pilot",
            "assumptions": [],
            "tasks": [{"title": "Orders", "subtasks": [step]}],
        }
    if "failure" in keys:
        return {"failure": "Nobody orders twice.", "test": "Take deposits."}
    return frame() if "options" in keys else OUTLOOK if "risks" in keys else filled(schema)


def sensible(request):
    return json.dumps(answer(request.text, request.schema))
