"""Answers that fit a JSON schema and mean nothing."""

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
