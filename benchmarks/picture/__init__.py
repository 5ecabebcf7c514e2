"""Draws the README's picture: `python -m benchmarks.picture > docs/thread.svg`."""
