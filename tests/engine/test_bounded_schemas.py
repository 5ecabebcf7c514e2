import json

import pytest

from bcrew_engine.answer.schemas import OutlookReply
from bcrew_engine.structured import bounded, json_schema, parse_reply

SCHEMA = bounded(OutlookReply)
LIMIT = json_schema(SCHEMA)["properties"]["reasons"]["items"]["maxLength"]


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("Bread gets wet", "Bread gets wet"),
        ("Bread gets wet. And " + "then " * LIMIT, "Bread gets wet."),
        ("Bread gets " + "w" * LIMIT, "Bread gets…"),
    ],
    ids=["short", "sentence", "word"],
)
def test_a_string_that_the_grammar_cut_off_ends_with_a_whole_sentence_or_word(written, kept):
    reply = parse_reply(json.dumps({"reasons": [written[:LIMIT]]}), SCHEMA)
    assert reply.reasons == [kept]
