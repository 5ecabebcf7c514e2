"""Replicas under random kills, freezes and faults. It runs on the tests' stand-ins."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))
