"""`bcrew sessions decide`."""

import asyncio
from getpass import getuser
from typing import Annotated
from uuid import uuid4

from typer import Argument, Context, Option

from bcrew.cli.lookup import resolve
from bcrew.cli.options import Id
from bcrew.presenter import Presenter
from bcrew.wiring import open_store
from bcrew_engine.debate.event_log import load


def decide(
    context: Context,
    name: Id,
    choice: Annotated[
        str, Argument(metavar="CHOICE", help="What you decided, or its number in the vote.")
    ],
    owner: Annotated[str | None, Option(metavar="NAME", help="Who sees it through.")] = None,
    review: Annotated[
        str | None, Option(metavar="DATE", help="When to look back: YYYY-MM-DD, 10d, 2w or 3m.")
    ] = None,
) -> None:
    """Record what you decided. `plan` and `build --from` then follow it."""
    from bcrew.commands.deciding import decision

    async def record() -> str:
        async with open_store(context.obj.settings()) as store:
            debate = await load(store, await resolve(store, name))
            event = decision(debate, choice, getuser(), owner, review)
            # If the debate has a chat thread, the people there must be told.
            event = event.model_copy(update={"announce": bool(debate.opened.thread)})
            await store.add(debate.id, event, key=uuid4().hex)
            return Presenter("terminal").decided(event)

    print(asyncio.run(record()), flush=True)
