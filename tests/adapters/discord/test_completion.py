import pytest

from bcrew_engine.errors import BadInput

pytestmark = pytest.mark.usefixtures("platform")

NAMES = {"facilitator": "Facilitator", "devil": "Devil", "pm": "Product Manager", "tech": "Lead"}


@pytest.fixture(autouse=True)
def _roster(handlers, devil):
    handlers.roster = [
        devil.model_copy(update={"id": id, "name": name}) for id, name in NAMES.items()
    ]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("", ["devil", "pm", "tech"]),
        ("T", ["tech", "pm"]),
        ("devil,", ["devil, pm", "devil, tech"]),
        (" Product Manager ,, le", ["product manager, tech"]),
        ("nobody", []),
        ("x" * 95 + ",", ["x" * 95 + ", pm"]),
    ],
)
async def test_the_last_name_of_a_list_is_completed(chat, typed, offered):
    assert await chat.suggestions(typed) == offered


async def test_no_more_are_offered_than_discord_takes(chat, handlers, devil):
    handlers.roster = [devil.model_copy(update={"id": f"agent{n}"}) for n in range(40)]
    assert len(await chat.suggestions("")) == 25


async def test_a_broken_agent_file_offers_nothing(chat, handlers):
    def fail():
        raise BadInput("agents.broken")

    handlers.agents = fail
    assert await chat.suggestions("") == []
