"""Finding links in a text."""

import pytest

from bcrew_engine.links import link_name, links_in


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("See https://a.test/x.", ["https://a.test/x"]),
        ("the prices (https://a.test/x?y=1&z=2), or?", ["https://a.test/x?y=1&z=2"]),
        ("(https://a.test/Van_(car))", ["https://a.test/Van_(car)"]),
        ("[https://a.test/1](https://a.test/2)", ["https://a.test/1", "https://a.test/2"]),
        ("<https://a.test/> **https://a.test/** ||https://a.test/#top||", ["https://a.test/"]),
        ("HTTP://[::1]:80/ and [http://[::1]]", ["HTTP://[::1]:80/", "http://[::1]"]),
        ("https://a.test/x를 보세요", ["https://a.test/x"]),
        ("https://a.test/wiki/자전거 참고", ["https://a.test/wiki/자전거"]),
        ("a.test, ftp://a.test, file:///x, http://, http://... and http://#a", []),
    ],
)
def test_a_link_ends_where_the_sentence_goes_on(text, links):
    assert links_in(text) == links


def test_a_notice_has_no_login_or_query():
    assert link_name("https://ana:secret@a.test/@jo/x?token=secret") == "a.test/@jo/x"
