"""How long a search takes over many stored debates, and how much room their index needs."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # For the stand-ins.
