"""The decision record from a model that can finish a sentence, but not fill in a form."""
