"""The decision record: models name and score the options, and code does all the arithmetic."""
