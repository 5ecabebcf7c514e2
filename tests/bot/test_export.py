from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bcrew.export.markdown import as_markdown
from standins.debates import debate_of, reply, speech

PIECES = ["<img src=x>", "<script>", "![i](x)", "`", "``", "```", "\\", "\n", "\t", " ", "# ", "a"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
@example("Use ``a`` <img src=x> and ``b``")
def test_nothing_that_was_said_becomes_part_of_the_document(said):
    document = as_markdown(debate_of(speech("pm", said), reply(said), topic=f"Bikes {said}"))
    html = MarkdownIt().render(document)
    assert "<img" not in html
    assert "<script" not in html
    tokens = MarkdownIt().parse(document)
    assert [t.tag for t in tokens if t.type == "heading_open" and t.level == 0] == ["h1", "h2"]


def test_code_is_kept_as_written_and_the_summary_comes_first():
    debate = debate_of(
        speech("tech", "Use `List<int>`."), speech("facilitator", "Go.", kind="summary")
    )
    assert as_markdown(debate).endswith(
        "## Summary\n\n> Go.\n\n## Transcript\n\n**🔧 Tech Lead**\n\n> Use `List<int>`."
    )
