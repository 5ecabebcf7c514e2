"""What a human types into a debate, on every front: a reply, an aside or a `!bcrew` command.

`syntax` finds the command, `router` turns each message into an event, `deciding` reads votes and
decisions, and `slow` does what takes a model.
"""
