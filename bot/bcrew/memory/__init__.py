"""What the bot remembers across debates: past decisions, the team's profile and kept agents."""

from bcrew.memory.team import Asker, Memory

__all__ = ["Asker", "Memory"]
