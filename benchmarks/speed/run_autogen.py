"""AutoGen's side, run in its own environment: run_autogen.py TOPIC AGENTS_FOLDER TURNS DEBATES.

It prints `delta`, `turn` and `human` lines as `bcrew --json` does. A line on standard input stops
the run after the current speech and starts it again with that line, as AutoGen's manual advises.
"""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import ExternalTermination
from autogen_agentchat.messages import ModelClientStreamingChunkEvent, TextMessage
from autogen_agentchat.teams import SelectorGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

_ABILITIES = ("vision", "function_calling", "json_output", "structured_output")


class Chat:
    def __init__(self, client: OpenAIChatCompletionClient, files: dict[str, str], turns: int):
        self._names = list(files)
        self._stop = ExternalTermination()
        self._lines: list[str] = []
        agents = [
            AssistantAgent(
                name,
                client,
                system_message=text,
                description=text.partition("## Role\n")[2].partition("\n")[0],
                model_client_stream=True,
            )
            for name, text in files.items()
        ]
        self._team = SelectorGroupChat(
            agents,
            client,
            termination_condition=self._stop,
            max_turns=turns,
            selector_func=self._addressed,
        )

    def read_line(self) -> None:
        self._lines.append(sys.stdin.readline().strip())
        self._stop.set()

    async def run(self, topic: str, debate: int) -> None:
        self._lines.append(topic)
        while self._lines:
            begun = False
            async for event in self._team.run_stream(task=self._lines.pop(0)):
                if isinstance(event, ModelClientStreamingChunkEvent) and not begun:
                    # Only the first piece, so that printing is not counted as AutoGen's work.
                    begun = True
                    _emit("delta", event.content, debate)
                elif isinstance(event, TextMessage):
                    begun = False
                    _emit("human" if event.source == "user" else "turn", event.content, debate)

    def _addressed(self, messages: Sequence[TextMessage]) -> str | None:
        name = messages[-1].content.partition(",")[0].lower().removeprefix("@")
        return name if messages[-1].source == "user" and name in self._names else None


def _emit(kind: str, text: str, debate: int) -> None:
    print(json.dumps({"type": kind, "text": text, "debate": debate}), flush=True)


async def _main(topic: str, folder: str, turns: str, debates: str) -> None:
    client = OpenAIChatCompletionClient(
        model=os.environ["BCREW_MODEL"].partition(":")[2],
        base_url=os.environ["OPENAI_BASE_URL"],
        model_info={"family": "unknown", **dict.fromkeys(_ABILITIES, False)},
    )
    files = _personas(Path(folder))
    chats = [Chat(client, files, int(turns)) for _ in range(int(debates))]
    asyncio.get_running_loop().add_reader(sys.stdin, chats[0].read_line)
    await asyncio.gather(*(chat.run(topic, number) for number, chat in enumerate(chats)))


def _personas(folder: Path) -> dict[str, str]:
    return {path.stem: path.read_text() for path in sorted(folder.glob("*.md"))}


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
