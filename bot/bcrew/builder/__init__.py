"""Planning and building. Only `planning` is safe for a chat: the rest reach the repository."""
