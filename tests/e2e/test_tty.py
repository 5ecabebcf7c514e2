"""The input line, in a pseudo-terminal whose screen is emulated."""

import asyncio
import os
from contextlib import suppress

import pexpect
import pyte
import pytest

from standins.bcrew import COMMAND, is_summary, lively
from standins.debates import until
from standins.models import Reply, bid
from standins.replies import ANSWER, written


class Terminal:
    def __init__(self, *arguments):
        self.screen = pyte.Screen(60, 70)
        self._stream = pyte.ByteStream(self.screen)
        env = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS", "LINES")}
        env |= {"TERM": "xterm-256color", "COLORTERM": "truecolor", "PYTHONUTF8": "1"}
        self.child = pexpect.spawn(COMMAND, list(arguments), env=env, dimensions=(70, 60))

    @property
    def lines(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            self._stream.feed(self.child.read_nonblocking(65_536, timeout=0))
        rows = (self.screen.buffer[y] for y in range(70))
        return ["".join(row[x].data for x in range(60)).strip() for row in rows]

    async def shows(self, text):
        """Return the number of the line."""
        found = await until(lambda: [n for n, line in enumerate(self.lines) if text in line])
        return found[-1]

    def type(self, text):
        self.child.send(text.encode())

    async def exit_code(self):
        await until(lambda: self.lines and not self.child.isalive())
        return self.child.exitstatus


@pytest.fixture
def terminal(models):
    started = []
    yield lambda *arguments: started.append(Terminal(*arguments)) or started[-1]
    for each in started:
        print("\n".join(each.lines).strip())
        each.child.close(force=True)


async def test_the_input_line_is_usable_under_a_speech_and_a_paste_is_one_reply(models, terminal):
    replies = iter([Reply("비가 오면 빵이 젖습니다. " * 5, hold=asyncio.Event())])
    models.script = lambda request: (not request.is_bid and next(replies, None)) or lively(request)
    bcrew = terminal(
        "start", "자전거 배달?", "--agents", "devil", "--turns", "1", "--mode", "decide"
    )
    await bcrew.shows("😈 Devil's Advocate")
    await until(lambda: "".join(bcrew.lines).count("젖습니다.") == 5)
    speech = await bcrew.shows("젖습니다.")
    assert bcrew.screen.buffer[speech][3].fg == "ff5733"

    bcrew.type("예산은 730유로")
    assert await bcrew.shows("› 예산은 730유로") > speech
    bcrew.type("\x1b[200~입니다\nq\n끝\x1b[201~\r")
    await bcrew.shows("[끊김]")
    await bcrew.shows("계속할까요")
    bcrew.type("q\r")
    assert await bcrew.exit_code() == 0
    assert "예산은 730유로입니다\n  q\n  끝" in next(filter(is_summary, models.requests)).text
    assert any("Pilot one street" in line for line in bcrew.lines)


async def test_enter_skips_the_wait_and_ctrl_c_says_how_to_resume(terminal):
    bcrew = terminal("start", "Bikes?", "--pace", "1")
    await bcrew.shows("Devil's Advocate says")
    await bcrew.shows("Enter skips the wait")
    assert "Tech Lead says" not in "".join(bcrew.lines)
    bcrew.type("\r")
    await bcrew.shows("Tech Lead says")
    bcrew.type("\x03")
    assert await bcrew.exit_code() == 130
    await bcrew.shows("bcrew sessions resume")


async def test_keys_pressed_after_ctrl_d_still_count(terminal):
    bcrew = terminal("start", "Bikes?", "--pace", "1")
    await bcrew.shows("Enter skips the wait")
    bcrew.type("\x04\x04q\r")
    assert await bcrew.exit_code() == 0
    await bcrew.shows("In short, try it.")


async def test_resuming_a_quiet_debate_waits_for_a_reply(models, terminal):
    models.script = lambda request: bid(0) if request.is_bid else lively(request)
    assert await terminal("start", "Bikes?", "--pace", "0").exit_code() == 0
    bcrew = terminal("sessions", "resume", "last", "--pace", "0")
    await bcrew.shows("Reply to give it")
    bcrew.type("tech, and in winter?\r")
    assert await bcrew.exit_code() == 0
    assert "in winter?" in list(filter(is_summary, models.requests))[1].text


async def test_the_hint_shows_the_stage_and_the_answer_streams_in_bold(models, terminal):
    challenged, finished = asyncio.Event(), asyncio.Event()
    text = "## 결론\n\n- **자전거**로 " + "배달을 시작하세요 " * 4 + "\x1b[2J끝"

    async def script(request):
        if "Challenge it." in request.text:
            await challenged.wait()
        return Reply([text], hold=finished) if written(request.text) == ANSWER else lively(request)

    models.script = script
    bcrew = terminal("start", "Bikes?", "--turns", "0")
    await bcrew.shows("… The draft is being challenged")
    challenged.set()
    await bcrew.shows("끝")
    finished.set()
    assert await bcrew.exit_code() == 0
    await bcrew.shows("The whole record: bcrew sessions export")
    item, cells = await bcrew.shows("• 자전거로"), bcrew.screen.buffer
    assert (bcrew.lines[item - 2], cells[item - 2][3].bold) == ("결론", True)
    assert (cells[item][5].bold, cells[item][11].bold) == (True, False)
    assert [cells[item + 1][x].data == " " for x in (4, 5)] == [True, False]
    assert not any("challenged" in line for line in bcrew.lines)
