"""Agents as Markdown files: the built-in ones, and the code that reads and generates them."""
