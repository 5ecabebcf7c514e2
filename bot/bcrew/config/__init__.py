"""What the settings are, and the files that they are kept in."""
