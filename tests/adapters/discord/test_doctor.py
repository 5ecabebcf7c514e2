import re
from pathlib import Path

import pytest

from bcrew.i18n import in_language, tr
from bcrew_adapters.discord.client import REQUIRED_PERMISSIONS, invite_link
from bcrew_adapters.discord.doctor import check
from standins.discord_state import BOT, PERMISSIONS, Refusal, bits, snowflake

PAGE = Path(__file__).parents[3] / "docs/discord.md"


@pytest.fixture
def examine(chat, settings):
    """The findings that are not good news, as verdicts and sentences."""

    async def examine(**changes):
        findings = await check(**settings | changes)
        with in_language("", "Korean"):
            assert all(re.search("[가-힣]", tr(f.code, **f.facts)) for f in findings)
        worded = [(f.verdict, tr(f.code, **f.facts)) for f in findings]
        assert "secret" not in str(worded)
        return [finding for finding in worded if finding[0] != "ok"]

    yield examine
    assert chat.gateway.identifies == 0


async def test_a_correct_setup_passes_and_nothing_is_changed(chat, settings, examine, caplog):
    assert await examine() == []
    assert len(await check(**settings)) == 4
    assert set(chat.http.calls) == {"get_user", "get_application", "list_servers"}
    assert caplog.text == ""


async def test_a_bad_token_is_the_only_finding(examine):
    ((verdict, sentence),) = await examine(token="wrong-secret")
    assert (verdict, "Reset Token" in sentence) == ("failure", True)


async def test_an_unreachable_api_is_the_only_finding(examine, closed_port):
    ((verdict, sentence),) = await examine(api_url=f"http://127.0.0.1:{closed_port}")
    assert (verdict, "could not be reached" in sentence) == ("failure", True)


async def test_every_fault_is_found_in_one_run(chat, examine, closed_port):
    chat.state.content_intent = False
    chat.state.interactions_url = "http://127.0.0.1/interactions"
    chat.state.servers.clear()
    findings = await examine(gateway_url=f"ws://127.0.0.1:{closed_port}")
    fixes = ["Message Content Intent", "Endpoint URL", "DISCORD_GATEWAY_URL", invite_link(BOT)]
    for (verdict, sentence), fix in zip(findings, fixes, strict=True):
        assert (verdict, fix in sentence) == ("failure", True)


@pytest.mark.parametrize("name", PERMISSIONS)
async def test_a_missing_permission_is_named_with_its_server(chat, examine, name):
    chat.state.permissions.remove(name)
    ((verdict, sentence),) = await examine()
    assert verdict == ("failure" if name in REQUIRED_PERMISSIONS else "warning")
    assert f"in bakery the bot lacks {name.replace('_', ' ')}," in sentence.lower()
    assert sentence.endswith(invite_link(BOT))


async def test_every_page_of_servers_is_read_and_an_administrator_lacks_nothing(chat, examine):
    chat.state.servers |= {snowflake(): ("Trusting", {"administrator"}) for _ in range(250)}
    chat.state.servers[snowflake()] = "Last\x1b[2J\none", set(PERMISSIONS) - {"attach_files"}
    ((_, sentence),) = await examine()
    assert sentence.startswith("In Last one the bot lacks Attach Files")


async def test_a_refused_list_of_servers_is_a_failure(chat, examine):
    chat.http.faults["list_servers"] = [Refusal(503, 0, "Down")]
    ((verdict, sentence),) = await examine()
    assert (verdict, "503" in sentence) == ("failure", True)


def test_the_manual_has_the_link_and_the_permissions_that_the_code_asks_for():
    page = PAGE.read_text("utf-8")
    assert re.findall(r"https://discord.com/oauth2\S+", page) == [invite_link("APP_ID")]
    assert invite_link("APP_ID").endswith(f"&permissions={bits(PERMISSIONS)}")
    assert all(f"| {name.replace('_', ' ')} |" in page.lower() for name in PERMISSIONS)
