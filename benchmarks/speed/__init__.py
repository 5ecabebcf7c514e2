"""`bcrew` beside AutoGen's `SelectorGroupChat`, on one loopback model. See docs/performance.md."""

import sys
from pathlib import Path

# The tests' stand-ins simulate Slack and the model APIs. They are not in an installed package.
sys.path.append(str(Path(__file__).parents[2] / "tests"))
