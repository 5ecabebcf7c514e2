"""Is the crew's answer preferred to one good call? docs/quality.md gives the method."""
