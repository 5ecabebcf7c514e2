"""Imported once by the fork server, so that no forked `bcrew` repeats this work."""

import gc
from importlib import import_module

from bcrew_engine.builder import schemas
from bcrew_engine.structured import Schema, json_schema

for module in (
    "pytest",
    "builder.child",
    "bcrew.cli.app",
    "bcrew.cli.build",
    "bcrew_adapters.llm.openai",
    "bcrew_adapters.store.sqlite",
    "aiohttp",
    "httpx2",
):
    import_module(module)

for schema in vars(schemas).values():
    if isinstance(schema, type) and issubclass(schema, Schema):
        json_schema(schema)

# Otherwise each child's garbage collector would touch, and so copy, all of the server's memory.
gc.freeze()
