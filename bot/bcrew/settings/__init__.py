"""The settings. `model.py` declares each one, and `sources.py` finds out what the user set."""

from bcrew.settings.model import MAX_TURNS, SETTINGS, Settings
from bcrew.settings.sources import Sources, read_platform, read_settings

__all__ = ["MAX_TURNS", "SETTINGS", "Settings", "Sources", "read_platform", "read_settings"]
