"""Who can read a place, and who is an admin."""

import pytest

from bcrew_adapters.chat.platform import Place
from standins.debates import until
from standins.discord_state import ADMINS, FORUM, GENERAL, GUILD, Refusal

HERE = Place("discord", GUILD, GENERAL)


async def test_a_channels_audience_is_asked_for_each_time(chat, platform):
    place = Place("discord", GUILD, await chat.add_place("public"))
    assert await platform.audience(place) == "public"
    await chat.set_audience(place.channel, "private")
    assert await platform.audience(place) == "private"
    assert await platform.audience(Place("discord", GUILD, FORUM)) == "public"


@pytest.mark.parametrize("permission", ["view_channel", "read_message_history"])
@pytest.mark.parametrize("by", ["channel", "role"])
async def test_everyone_must_see_the_channel_and_its_history(chat, platform, permission, by):
    if by == "channel":
        chat.state.channels[GENERAL].hidden.add(permission)
    else:
        chat.state.role_permissions[GUILD].remove(permission)
    assert await platform.audience(HERE) == "private"


async def test_private_threads_and_direct_messages_are_places_of_their_own(
    chat, handlers, platform
):
    threads = [await chat.start_thread(chat.mention_bot(), private=True) for _ in range(2)]
    await chat.direct("Hello")
    await chat.direct("Hello", user="Jo")
    await until(lambda: len(handlers.calls) == 4)
    places = {Place.of(it.thread) for it in handlers.calls}
    assert [await platform.audience(place) for place in places] == ["private"] * 4

    await chat.brainstorm("list", channel=threads[0])
    await chat.delete_thread(threads[0])
    first = next(it.thread for it in handlers.calls if it.thread.id == threads[0])
    assert handlers.slash_commands[0].place == Place.of(first)
    assert await until(lambda: handlers.closed) == [first]


@pytest.mark.parametrize("permission", ["manage_guild", "administrator"])
async def test_roles(chat, platform, permission):
    chat.state.role_permissions[ADMINS] = {permission}
    chat.set_role("Ada", "admin")
    chat.set_role("Gus", "guest")
    ids = [chat.state.person(name)["id"] for name in ("Owner", "Ada", "Mina", "Gus")]
    roles = [await platform.role(HERE, id) for id in (*ids, "404")]
    assert roles == ["admin", "admin", "member", "guest", "guest"]
    assert await platform.role(Place("discord", "dm5", "5"), ids[1]) == "member"


@pytest.mark.parametrize("doubt", ["refused", "other server", "not an id"])
async def test_in_doubt_it_is_private_and_a_guest(chat, platform, doubt):
    place = Place("discord", {"other server": "9", "not an id": "T1"}.get(doubt, GUILD), GENERAL)
    if doubt == "refused":
        chat.http.faults["get_server"] = [Refusal(403, 50001, "Missing Access")] * 2
    assert await platform.audience(place) == "private"
    assert await platform.role(place, chat.state.person("Owner")["id"]) == "guest"
