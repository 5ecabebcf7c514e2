"""A debate: its events, its state, the rules over that state, and the runner that applies them."""
