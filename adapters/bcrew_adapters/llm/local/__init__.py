"""A small model on this machine, for users who have no key."""
