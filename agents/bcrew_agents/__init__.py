"""Agents as Markdown files: the built-in ones, and the loader."""
