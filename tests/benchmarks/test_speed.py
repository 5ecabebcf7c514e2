"""The speed benchmark's counting. Nothing here is timed, and AutoGen is not installed."""

import json
from xml.etree import ElementTree

import pytest
from benchmarks.speed import cost, latency
from benchmarks.speed.cache import Lookup, PrefixCache
from benchmarks.speed.model import INSTANT, Call, serving
from benchmarks.speed.processes import Speech, bcrew_as_text, bcrew_at_provider
from benchmarks.speed.replies import Replies, kind_of
from benchmarks.speed.report import SECONDS, Figure, Results, chart, p95

from standins.models import Request

EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}
PAGE = "x" * 4_784  # With the message around it, 1,200 tokens.


def asking(*blocks, api="openai", **fields):
    """A block that ends in `*` is marked."""
    mark = "cache_control" if api == "anthropic" else "prompt_cache_breakpoint"
    content = [{"text": it.rstrip("*")} | ({mark: {}} if it[-1] == "*" else {}) for it in blocks]
    model = "claude-x" if api == "anthropic" else "gpt-x"
    body = {"model": model, "messages": [{"role": "user", "content": content}]}
    return Request(api, body | fields, {})


def after(earlier, request):
    cache = PrefixCache()
    cache.store(cache.look_up(earlier))
    found = cache.look_up(request)
    return found.read, found.written


def call(kind="speech", reply="", prompt="", **tokens):
    return Call(kind, "gpt-6.1-terra", prompt, reply, Lookup(**{"tokens": 1} | tokens))


@pytest.mark.parametrize(("between", "expected"), [(18, (1_200, 19)), (19, (0, 1_220))])
def test_anthropic_looks_back_twenty_blocks_from_a_mark(between, expected):
    later = asking(PAGE, *["more"] * between, "last*", "tail", api="anthropic")
    assert after(asking(f"{PAGE}*", "tail", api="anthropic"), later) == expected


def test_openai_finds_a_prefix_only_at_a_mark():
    first = asking(f"{PAGE}*", "tail", **EXPLICIT)
    assert after(first, asking(f"{PAGE}*", "more*", "tail", **EXPLICIT)) == (1_200, 1)
    assert after(first, asking(PAGE, "more*", "tail", **EXPLICIT)) == (0, 1_201)
    assert after(first, asking(PAGE, "tail", **EXPLICIT)) == (0, 0)


def test_without_marks_a_conversation_is_cached_and_a_rewritten_message_is_not():
    longer = asking(PAGE)
    longer.body["messages"].append({"role": "user", "content": "more"})
    assert after(asking(PAGE), longer) == (1_200, 5)
    assert after(asking(PAGE), asking(f"{PAGE}more")) == (0, 1_201)


def test_a_short_prefix_and_one_that_is_not_yet_answered_are_not_cached():
    assert after(asking("short*", "tail"), asking("short*", "tail")) == (0, 0)
    cache = PrefixCache()
    assert [cache.look_up(asking(PAGE)).read for _ in range(2)] == [0, 0]


def test_a_schema_counts_as_input():
    asked = {"json_schema": {"schema": {"type": "string"}}}
    assert PrefixCache().look_up(asking(PAGE, response_format=asked)).tokens == 1_205


def test_a_turn_is_a_speech_and_the_calls_before_it():
    calls = map(call, ["speech", "bid", "ledger", "speech", "summary"])
    turns = cost.by_turn(list(calls))
    assert [[it.kind for it in turn] for turn in turns] == [["speech"], ["bid", "ledger", "speech"]]


def test_cache_reads_are_cheap_and_cache_writes_cost_extra():
    calls = [call(reply="x" * 400, tokens=4_000, read=1_000, written=2_000)]
    plain, written = [call(tokens=2_000)], [call(tokens=2_000, written=2_000)]
    assert cost.cached_share(calls) == 0.25
    assert cost.price(written, "openai") == pytest.approx(1.25 * cost.price(plain, "openai"))
    assert cost.price(calls, "openai") < (1_000 + 2_500 + 500 + 1_000) / 1e6


def test_discarded_speeches_and_those_that_missed_the_last_one_are_counted():
    calls = [call(reply=it, prompt=seen) for it, seen in ["a-", "ba", "ca", "db", "ed"]]
    shown = [Speech(0, text=it) for it in "acd"]
    assert (latency.discarded(shown, calls), latency.missed_last_speech(shown, calls)) == (1, 1)


def test_the_table_says_which_targets_hold():
    results = Results()
    results.add(
        Figure("A", SECONDS, 1, 4, limit=1),
        Figure("B", SECONDS, 1, 2, max_ratio=0.4),
        Figure("C", SECONDS, 3),
    )
    assert results.table().splitlines()[2:] == [
        "| A | 1.00 s | 4.00 s | 0.25 | ≤ 1.00 s | yes |",
        "| B | 1.00 s | 2.00 s | 0.5 | ratio ≤ 0.4 | **no** |",
        "| C | 3.00 s |  |  |  |  |",
    ]
    assert (p95(range(1, 101)), p95([7])) == (95, 7)


def test_the_chart_has_a_line_for_each_side():
    svg = ElementTree.fromstring(chart({"bcrew": [0, 5_000], "AutoGen": [0, 10_000]}))
    lines = [it.get("points") for it in svg if it.tag.endswith("polyline")]
    assert lines == ["310,260 560,150", "310,260 560,40"]


async def test_bcrew_debates_on_the_loopback_model_and_its_speeches_hit_the_cache():
    async with serving(INSTANT) as model, bcrew_at_provider(model, 14) as child:
        await child.to_the_end()
    assert len(Replies().persona("ada")) == 800
    assert [len(speech.text.split()) for speech in child.speeches] == [80] * 14
    assert "decision" in child.last
    assert {it.model for it in model.calls if it.kind == "bid"} == {"gpt-6-luna"}
    assert {it.kind for it in model.calls if it.input.read or it.input.written} == {"speech"}
    assert cost.cached_share(model.calls) > 0
    last_speech = [it for it in model.calls if it.kind == "speech"][-1]
    for heading in ("backed by", "Open objections:", "Guesses, not facts:"):
        assert heading in last_speech.prompt


async def test_the_ending_is_written_at_full_length_and_the_answer_is_seen_in_the_text():
    async with serving(INSTANT) as model, bcrew_as_text(model, 99) as child:
        await child.prints(lambda: model.replies("speech")[6:])
        typed_at = child.type("!bcrew end")
        assert await child.prints(lambda: model.replies("answer")) > typed_at
    notes = [json.loads(it)["notes"] for it in model.replies("notes")]
    drafts = [*model.replies("draft"), *model.replies("answer")]
    assert [len(it.split()) for it in (*notes, *drafts)] == [450] * 5 + [500] * 2
    [last] = [it.prompt for it in model.calls if it.kind == "answer"]
    [challenge] = map(json.loads, model.replies("challenge"))
    assert all(it in last for it in (drafts[0], *challenge["faults"], "Discoveries:"))


def test_a_reading_names_the_addressee_and_quotes_the_message():
    asked = {"json_schema": {"schema": {"properties": {"intent": {}}}}}
    request = asking("<message>\nada, it snows here.\n</message>", response_format=asked)
    reading = json.loads(Replies().answer(kind_of(request), request))
    assert (reading["addressee"], reading["constraints"]) == ("ada", ["ada, it snows here."])
