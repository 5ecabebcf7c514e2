"""The entry points and the wiring. Internal: Brainstorm Crew offers no Python API."""
