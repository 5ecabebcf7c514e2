"""A debate and its decision as people and programs get them: on screen, in a post, as files."""
