"""Checks the addresses that the user has set."""

from urllib.parse import urlsplit


def is_url(url: str, scheme: str) -> bool:
    """Whether it names a host and a usable port, under `scheme` or its secure form."""
    try:
        parts = urlsplit(url)
        return parts.scheme in (scheme, f"{scheme}s") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def host_entry(host: str, port: int | None) -> str:
    """The one spelling of a host, or of one of its ports, by which a list of hosts is searched."""
    host = f"[{host}]" if ":" in host else host.removesuffix(".")
    return f"{host}:{port}" if port else host
