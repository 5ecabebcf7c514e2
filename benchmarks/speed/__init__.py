"""`bcrew` beside AutoGen's `SelectorGroupChat`, on one loopback model. See docs/performance.md."""

import sys
from pathlib import Path

# Slack and the model APIs' formats are played by the tests' stand-ins, which are in no package.
sys.path.append(str(Path(__file__).parents[2] / "tests"))
