import json
from pathlib import Path

from benchmarks.picture.svg import draw
from benchmarks.picture.thread import messages

ROOT = Path(__file__).parents[2]


async def test_the_readmes_picture_shows_what_the_bot_posts_today():
    drawn = draw(await messages())
    assert "fix search in Postgres" in drawn
    stale = "Run: python -m benchmarks.picture > docs/thread.svg"
    assert (ROOT / "docs/thread.svg").read_text("utf-8").strip() == drawn, stale


def test_every_speech_in_the_picture_is_from_the_example():
    example = (ROOT / "docs/example.md").read_text("utf-8")
    events = json.loads((ROOT / "benchmarks/picture/events.json").read_bytes())
    speeches = [it["text"] for it in events if it and it["type"] == "speech_finished"]
    assert speeches
    assert all(line in example for text in speeches for line in text.splitlines())
