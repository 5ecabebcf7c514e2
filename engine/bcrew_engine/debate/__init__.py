"""A debate: its events, their fold, the rules over it, and the driver that carries them out."""
