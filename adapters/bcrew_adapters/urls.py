"""Checks an address that the user has set."""

from urllib.parse import urlsplit


def is_url(url: str, scheme: str) -> bool:
    """Whether it names a host and a usable port, under `scheme` or its secure form."""
    try:
        parts = urlsplit(url)
        return parts.scheme in (scheme, f"{scheme}s") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
