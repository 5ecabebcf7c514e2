"""One folder for each thing outside the engine."""
