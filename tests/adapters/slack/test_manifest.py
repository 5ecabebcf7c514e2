"""The stand-in grants only what the manifest asks for. These check that it asks for no more."""

import re
from pathlib import Path

from slack_sdk.web.async_client import AsyncWebClient

from bcrew_adapters import slack
from bcrew_adapters.slack import client
from standins.slack_workspace import EVENT_SCOPES, EVENTS, MANIFEST, METHOD_SCOPES, SCOPES


def methods_called():
    source = "".join(file.read_text("utf-8") for file in Path(slack.__file__).parent.glob("*.py"))
    names = set(re.findall(r"client\.([a-z]+_\w+)\(", source)) & set(vars(AsyncWebClient))
    return {name.replace("_", ".") for name in names}


def test_every_scope_is_used_by_a_call_an_event_the_command_or_the_personas():
    calls = methods_called() - {"apps.connections.open", "auth.test"}
    used = {METHOD_SCOPES[it].format(kind=kind) for it in calls for kind in ("channels", "groups")}
    used |= {EVENT_SCOPES[event] for event in EVENTS}
    assert used | {"commands", "chat:write.customize"} == SCOPES


def test_the_doctor_and_the_manual_know_the_same_scopes():
    manual = (Path(__file__).parents[3] / "docs" / "slack.md").read_text("utf-8")
    assert {*client.REQUIRED_SCOPES, *client.OPTIONAL_SCOPES, *client.EXTRA_SCOPES} == SCOPES
    assert all(f"| `{scope}` |" in manual for scope in SCOPES)


def test_the_manifest_enables_socket_mode_buttons_and_the_command():
    settings, [command] = MANIFEST["settings"], MANIFEST["features"]["slash_commands"]
    assert settings["socket_mode_enabled"]
    assert settings["interactivity"]["is_enabled"]
    assert (command["command"], command["should_escape"]) == ("/brainstorm", True)


def test_the_manifest_lets_people_write_to_the_bot_and_use_the_menu():
    home, [shortcut] = MANIFEST["features"]["app_home"], MANIFEST["features"]["shortcuts"]
    assert (home["messages_tab_enabled"], home["messages_tab_read_only_enabled"]) == (True, False)
    assert (shortcut["name"], shortcut["type"]) == ("Brainstorm this", "message")
