"""The two stores. Both keep the same JSON records."""
