"""Fail unless a file of `bcrew start --json` lines holds two speeches and a model's summary."""

import json
import sys
from pathlib import Path

events = [json.loads(line) for line in Path(sys.argv[1]).read_text("utf-8").splitlines()]
turns = [event for event in events if event["type"] == "turn"]
end = events[-1]
assert len(turns) == 2, events
assert end["type"] == "ended", end
assert end["summary"], end
assert "could not sum up" not in end["summary"], end
for turn in turns:
    print(f"{turn['speaker']}: {turn['text']}")
