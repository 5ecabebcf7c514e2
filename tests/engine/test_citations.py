import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcrew.export.json_export import as_json
from bcrew.export.json_import import read_session
from bcrew.export.markdown import as_markdown
from bcrew_adapters.search import search
from bcrew_adapters.slack.formatting import to_mrkdwn
from bcrew_engine.citations import Checker, Doubts
from bcrew_engine.debate import events as e
from bcrew_engine.debate.reducer import replay
from bcrew_engine.documents import by_relevance, quoted
from bcrew_engine.types import Citation, Document, Section
from standins.debates import AGENTS, debate_of

PAGES = ["Rent is due monthly.\n", "The deposit is 2,760 pounds, re-\nturned at the end.\n"] * 2
LEASE = Document(
    name="lease.pdf",
    text="".join(PAGES),
    sections=[Section(start=len("".join(PAGES[:n])), label=f"p. {n + 1}") for n in range(4)],
)
CODE = Document(name="src/retry.py", text='\nif d["tries"] >= 3:\n', kind="code", first_line=40)
PAGE = Document(
    kind="page", name="Prices [2026]", text="보증금은 300만 원입니다.", url="https://a.example/p"
)
CHECKER = Checker([LEASE, CODE, PAGE], Doubts())
MARKS = {
    '[lease.pdf: "the Deposit is 2760 pounds, returned"]': "[lease.pdf, p. 2]",
    "[lease.pdf, p. 4: “The deposit … at the end”]": "[lease.pdf, p. 4]",
    '[lease.pdf, p. 9: "deposit"]': "[lease.pdf, p. 2]",
    '[lease.pdf: "The deposit is 276"]': "[lease.pdf: quotation not found]",
    '[lease.pdf: "760 pounds"]': "[lease.pdf: quotation not found]",
    '[lease.pdf: "…"]': "[lease.pdf: quotation not found]",
    '[retry.py: `if d["tries"] >= 3`]': "[src/retry.py:41]",
    '[retry.py: `if d["tries"] > 3`]': "[src/retry.py: quotation not found]",
    '[Prices (2026): "300만 원"]': "[Prices (2026)]",
    '[survey.pdf: "Nine in ten agree"]': "[survey.pdf: not read]",
    "[survey.pdf, p. 3]": "[survey.pdf, p. 3: not read]",
    "[lease.pdf, p. 3]": "[lease.pdf]",
    "“No pets” [lease.pdf]": "“No pets” [lease.pdf: quotation not found]",
    "“due monthly” [lease.pdf]": "“due monthly” [lease.pdf, p. 1]",
    "https://b.example/x.": "https://b.example/x [not read].",
    "(https://b.example/A_(b))": "(https://b.example/A_(b) [not read])",
    '[lease.pdf: "monthly", p. 9] Pay. [lease.pdf: "5".]': (
        "[lease.pdf, p. 1] Pay. [lease.pdf: quotation not found]"
    ),
    '[lease.pdf: "monthly] Pay. [lease.pdf: "monthly"]': "[lease.pdf] Pay. [lease.pdf, p. 1]",
    f'[lease.pdf, p. 9: "{"made up " * 33}"]': "[lease.pdf: quotation not found]",
    "[this](https://b.example/x)": "[this](https://b.example/x) [not read]",
}
UNTOUCHED = [
    "https://a.example/p/#top",
    "https://a.example/p를 보세요",
    "Dear [your name], see a[0] and [",
    '`[x.py: "y"] https://b.example`',
    '```\n[x.py: "y"]\n```',
]


@pytest.mark.parametrize(("mark", "shown"), [*MARKS.items(), *((it, it) for it in UNTOUCHED)])
def test_a_mark_gets_its_true_place_or_says_why_not(mark, shown):
    assert CHECKER.check(f"So {mark}").text == f"So {shown}"


@given(st.lists(st.sampled_from([*MARKS, *UNTOUCHED, *' \n[]()`":.']), max_size=5).map("".join))
def test_what_was_shown_while_streaming_is_never_taken_back(text):
    shown = [CHECKER.check(text[:end], complete=False).text for end in range(len(text) + 1)]
    shown.append(CHECKER.check(text).text)
    assert all(map(str.startswith, shown[1:], shown))


def test_a_draft_keeps_its_quotations_so_that_they_can_be_checked_again():
    draft = CHECKER.check('[lease.pdf: "is 2,760"] [lease.pdf: "is 5"]', keep_quotes=True).text
    assert CHECKER.check(draft) == (
        "[lease.pdf, p. 2] [lease.pdf: quotation not found]",
        (Citation(source="lease.pdf", place="p. 2", quote="is 2,760"),),
    )


def test_a_prompt_shows_pages_lines_and_addresses():
    shown = quoted(by_relevance([LEASE, CODE, PAGE], "", search), 2_000)
    for part in ("[p. 2]\nThe deposit", '41| if d["tries"]', "Prices (2026)\nFrom https://a."):
        assert part in shown


def test_excerpts_that_overlap_or_touch_are_shown_as_one():
    parts = {3: "c\nd\n", 1: "a\nb\nc\n", 5: "e", 9: "i"}
    excerpts = [Document(name="f.py", text=it, first_line=n) for n, it in parts.items()]
    shown = quoted(by_relevance(excerpts, "", search, first=excerpts[:1]), 2_000)
    assert "f.py\n1| a\n2| b\n3| c\n4| d\n5| e\n\n[…]\n9| i\n</" in shown


def test_the_record_lists_what_was_cited_and_an_import_keeps_it(tmp_path):
    answer, citations = CHECKER.check('Pay [lease.pdf: "is 2,760"], stop [retry.py: `>= 3`].')
    debate = debate_of(
        e.NotesWritten(agent="tech", name="Tech", text="Look.", found=(CODE,)),
        e.SpeechStarted(speaker="facilitator", kind="answer"),
        e.SpeechFinished(text=answer, citations=citations),
        documents=[LEASE, PAGE],
    )
    record = as_markdown(debate)
    for part in ("p. 2: “is 2,760”", "line 41: “", "Also read: Prices", "https://a.example/p"):
        assert part in record
    (file := tmp_path / "s.json").write_text(json.dumps(as_json(debate)))
    copy = replay("", read_session(file, AGENTS, e.Rules(), {}).log)
    assert copy.sources == debate.sources


def test_a_name_that_looks_like_markdown_is_shown_as_it_is():
    checker = Checker([CODE.model_copy(update={"name": "shop/__init__.py"})], Doubts())
    draft = checker.check("[__init__.py: `>= 3`]", keep_quotes=True).text
    assert to_mrkdwn(checker.check(draft).text) == "[`shop/__init__.py:41`]"


def test_a_whole_name_is_not_taken_for_the_end_of_another():
    files = [Document(name=it, text="Hello.") for it in ("docs/README.md", "README.md")]
    marks = '[README.md] [README.md: "Hello"]'
    assert Checker(files, Doubts()).check(marks).text == "[README.md] [README.md]"


def test_of_two_pages_with_one_title_the_record_credits_the_one_that_has_the_words(tmp_path):
    pages = [
        Document(name="Prices", text=f"{it} costs 9.", kind="search", url=f"https://{it}.example")
        for it in ("van", "bike")
    ]
    answer, citations = Checker(pages, Doubts()).check('[Prices: "bike costs 9"]')
    debate = debate_of(
        e.NotesWritten(agent="tech", name="Tech", text="Look.", found=pages),
        e.SpeechStarted(speaker="facilitator", kind="answer"),
        e.SpeechFinished(text=answer, citations=citations),
    )
    assert [len(cited) for _, cited in debate.sources] == [0, 1]
    (file := tmp_path / "s.json").write_text(json.dumps(as_json(debate)))
    assert replay("", read_session(file, AGENTS, e.Rules(), {}).log).sources == debate.sources
