"""What the bot remembers across debates: past decisions, the team's profile and kept agents."""

from bcrew.memory.team import Memory
from bcrew.memory.visibility import Asker

__all__ = ["Asker", "Memory"]
