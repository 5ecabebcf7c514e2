import asyncio
import threading
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcrew_adapters import search as searching
from bcrew_adapters.search import search
from bcrew_engine.cache import Cache
from bcrew_engine.calls import Caller
from bcrew_engine.debate.output_filter import MAX_SPEECH_CHARS, OutputFilter
from bcrew_engine.debate.prompts import SpeechPrompt
from bcrew_engine.debate.speaker_selection import Grant
from bcrew_engine.debate.streaming import Draft
from bcrew_engine.documents import by_relevance
from bcrew_engine.text import find_quote, printable, terms
from bcrew_engine.types import Document
from standins.debates import AGENTS, ScriptedModel, debate_of, fresh, until


class Kept:
    pass


def test_a_full_cache_drops_what_was_used_longest_ago():
    cache = Cache(1, lambda _: 400_000)
    first, second = cache.get(1, Kept), cache.get(2, Kept)
    cache.get(1, Kept)
    cache.get(3, Kept)
    assert cache.get(1, Kept) is first
    assert cache.get(2, Kept) is not second


async def test_an_idle_cache_lets_go_of_its_values():
    cache = Cache(1, lambda _: 1, keep_s=0.01)
    value = weakref.ref(cache.get(1, Kept))
    await until(lambda: value() is None)


def test_adding_or_deleting_a_document_does_not_index_the_others_again(monkeypatch):
    texts, indexed, real = {name: fresh() for name in "abc"}, [], searching.search_terms
    monkeypatch.setattr(searching, "search_terms", lambda text: indexed.append(text) or real(text))
    for names in ("ab", "abc", "bc"):
        list(by_relevance([Document(name=it, text=texts[it]) for it in names], "", search))
    assert [text[0] for text in indexed if text] == ["a", "b", "c"]


def test_a_rare_word_in_a_short_document_outranks_a_common_one_in_a_long_document():
    long = Document(name="a", text=("Rent is due. " * 70 + "Other talk. " * 700) * 5)
    short = Document(name="b", text="The ovens are new.")
    assert next(by_relevance([long, short], "rent oven", search)).name == "b"


def draft_of(chunks, *, documents=(), search=search):
    debate, agent, model = debate_of(documents=documents), AGENTS["pm"], ScriptedModel()
    model.says = lambda call: chunks
    prompt = SpeechPrompt(debate, Grant(agent, "speak"), search)
    return Draft(Caller(model.models), agent, prompt, OutputFilter(debate, agent), set())


@pytest.mark.parametrize(("words", "on_loop"), [(10, True), (10_000, False)])
async def test_only_long_documents_are_searched_off_the_loop(words, on_loop):
    threads = []

    def watched(passages, query):
        threads.append(threading.current_thread())
        return []

    documents = [Document(name="a", text="word " * words)]
    assert await draft_of("Yes.", documents=documents, search=watched).task is None
    assert [it is threading.current_thread() for it in threads] == [on_loop]


async def test_a_long_stream_arrives_whole_without_being_filtered_at_every_chunk(monkeypatch):
    passes, real = [], OutputFilter.apply
    monkeypatch.setattr(OutputFilter, "apply", lambda *a, **k: passes.append(1) or real(*a, **k))
    draft = draft_of(["so\n"] * 4_000)
    await draft.task
    assert draft.text == ("so\n" * 4_000).strip()
    assert len(passes) < 2_000


@pytest.mark.parametrize("start", ["", "<think>"])
async def test_a_stream_that_never_ends_is_cut(start):
    draft = draft_of([start, *["word " * 1_000] * 100, asyncio.Event()])
    await draft.task
    assert len(draft.text) == (0 if start else MAX_SPEECH_CHARS - 1)


def test_a_prompt_may_be_echoed_any_number_of_times():
    reply = "<topic></transcript>" * 1_500 + "Mine."
    assert OutputFilter(debate_of(), AGENTS["pm"]).apply(reply, complete=True).text == "Mine."


@given(st.lists(st.sampled_from(["Rent", "İz", "Straße", "가게", "0", "1"]), min_size=1), st.data())
def test_a_quotation_is_found_whatever_its_punctuation(words, data):
    source = "".join(it + data.draw(st.sampled_from([" ", ", ", "\n", " — "])) for it in words)
    wanted = words[data.draw(st.integers(0, len(words) - 1)) :]
    start, end = find_quote("; ".join(wanted).replace("Rent", "rENT"), source)
    assert terms(source[start:end]) == terms(" ".join(wanted))
    assert find_quote(f"{source} more", source) is None


@pytest.mark.parametrize(
    "code", ["[32m", "[1;38;5;208m", "[?25l", "[2K", "(B", "]0;title\x07", "]8;;http://a\x1b\\"]
)
def test_a_terminal_code_goes_whole_even_while_it_is_arriving(code):
    assert printable(f"a\x1b{code}[ok]") == "a[ok]"
    assert {printable(f"a\x1b{code[:end]}") for end in range(len(code))} == {"a"}
