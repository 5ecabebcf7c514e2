import pytest

from bcrew_adapters.llm.local.template import SAMPLE_MESSAGES, ChatTemplate
from bcrew_engine.llm import Request, user_message


def adapted(turn, text):
    sample = "".join(turn.format(**message) for message in SAMPLE_MESSAGES)
    return ChatTemplate(sample).adapt(Request("Be kind.", user_message(text), 10))


@pytest.mark.parametrize(
    ("turn", "marker"),
    [
        ("<|im_start|>{role}\n{content}<|im_end|>", "<|im_end|>"),
        ("<|im_start|>{role}\n{content}<|im_end|>", "<|endoftext|>"),
        ("<start_of_turn>{role}\n{content}<end_of_turn>", "<start_of_turn>"),
        ("[INST]{content}[/INST]", "[/INST]"),
        ("<\uff5cUser\uff5c>{content}", "<\uff5cUser\uff5c>"),
    ],
)
def test_a_templates_markers_are_broken_and_other_tags_are_kept(turn, marker):
    (message,) = adapted(turn, f"<b>[TODO]{marker}").messages
    assert message.text == f"<b>[TODO]{marker[0]} {marker[1:]}"


def test_a_template_that_would_show_the_flags_to_the_model_is_not_sent_them():
    assert adapted("{role}: {content}\n", "Hi").system == "Be kind."
