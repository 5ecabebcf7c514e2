"""How long reading a file takes, and how much memory."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # For the stand-ins.
