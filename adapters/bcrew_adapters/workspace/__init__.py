"""A repository on this machine. Nothing that a chat message can reach may import this."""
