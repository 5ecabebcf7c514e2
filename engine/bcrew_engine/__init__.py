"""The rules of a debate. No SDK, no file, no socket."""
