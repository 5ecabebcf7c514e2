import pytest

from bcrew.i18n import in_language, tr
from bcrew_adapters.slack.doctor import check
from standins.slack import APP_TOKEN, BOT_TOKEN, SlackServer
from standins.slack_workspace import SCOPES

BOT_OK = [("ok", "slack.bot_token_works"), ("ok", "slack.scopes_granted")]
APP_OK = ("ok", "slack.app_token_works")
BAD_BOT, BAD_APP = ("failure", "slack.bad_bot_token"), ("failure", "slack.bad_app_token")


async def examine(chat, bot_token=BOT_TOKEN, app_token=APP_TOKEN):
    url = chat.env["SLACK_API_URL"]
    findings = await check(bot_token=bot_token, app_token=app_token, api_url=url)
    for language in ("en", "ko"):
        with in_language("", language):
            assert not any("stand-in" in tr(f.code, **f.facts) for f in findings)
    return [(finding.verdict, finding.code) for finding in findings]


async def test_a_correct_app_passes_without_a_post_or_a_socket(chat):
    chat.socket_url = chat.socket_url.replace("/link", "/api/opened")
    assert await examine(chat, f" {BOT_TOKEN}\n") == [*BOT_OK, APP_OK]
    assert chat.calls == ["auth.test", "apps.connections.open"]


@pytest.mark.parametrize(
    ("bot_token", "app_token", "findings"),
    [
        (APP_TOKEN, BOT_TOKEN, [("failure", "slack.swapped_tokens")]),
        ("xoxb-old-stand-in", APP_TOKEN, [BAD_BOT, APP_OK]),
        ("xoxb-stand-in\nbot", APP_TOKEN, [BAD_BOT, APP_OK]),
        (BOT_TOKEN, "xapp-old-stand-in", [*BOT_OK, BAD_APP]),
        (BOT_TOKEN, BOT_TOKEN, [*BOT_OK, BAD_APP]),
        ("xoxp-stand-in", "", [BAD_BOT, BAD_APP]),
    ],
)
async def test_each_wrong_token_is_named(chat, bot_token, app_token, findings):
    assert await examine(chat, bot_token, app_token) == findings


async def test_an_app_token_without_its_scope_fails(chat):
    chat.faults["apps.connections.open"] = ["missing_scope"]
    assert await examine(chat) == [*BOT_OK, BAD_APP]


async def test_slack_being_out_of_reach_is_one_failure():
    async with SlackServer() as gone:
        pass
    assert await examine(gone) == [("failure", "slack.unreachable")]


@pytest.mark.parametrize("scope", sorted(SCOPES))
async def test_each_missing_scope_is_named(chat, scope):
    chat.workspace.scopes.remove(scope)
    _, (verdict, code), _ = await examine(chat)
    needed = scope in {"commands", "chat:write", "channels:history"}
    adds_a_feature = scope in {"app_mentions:read", "channels:read", "groups:read", "im:history"}
    assert verdict == ("failure" if needed else "ok" if adds_a_feature else "warning")
    assert f"add the {scope} scope" in tr(code)


async def test_scopes_that_slack_does_not_list_are_not_guessed(chat):
    chat.tells_scopes = False
    assert (await examine(chat))[1] == ("warning", "slack.scopes_unknown")
