from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from bcrew_adapters.llm.errors import redact, server_error


@pytest.mark.parametrize(
    ("headers", "wait_s"),
    [
        ({}, 0),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "soon"}, 0),
        ({"retry-after": "inf"}, 0),
        ({"retry-after": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
    ],
)
def test_the_delay_is_read_from_the_headers(headers, wait_s):
    assert server_error(None, 429, headers).retry_after_s == wait_s


def test_retry_after_may_be_a_date():
    tomorrow = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    assert 80_000 < server_error(None, 429, {"retry-after": tomorrow}).retry_after_s <= 86_400


@pytest.mark.parametrize("body", [{"error": "No."}, {"detail": "No."}, [{"message": "No."}], "No."])
def test_the_servers_words_are_found_in_any_shape(body):
    assert server_error(body, 400, {}).message == "No."


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"statusCode": 400, "error": "Bad Request", "message": "No."}, "No."),
        ({"success": False, "errors": [{"code": 7003, "message": "No."}]}, "No."),
        ({"code": 1001, "msg": "No."}, "No."),
        (
            {"error": {"message": "Provider error", "metadata": {"raw": "No."}}},
            "Provider error (No.)",
        ),
    ],
)
def test_a_gateways_explanation_is_shown_rather_than_its_label(body, message):
    assert server_error(body, 400, {}).message == message


def test_a_short_key_is_hidden_without_mangling_other_words():
    assert redact("The latest key 'test' failed", ["test"]) == "The latest key '[key]' failed"
