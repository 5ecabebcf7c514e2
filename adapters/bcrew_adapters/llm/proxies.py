"""Which proxy an address is reached through. aiohttp's own choice would also send `.netrc`."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    exempt = (entry.strip().lower() for entry in proxies.get("no", "").split(","))
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if not proxy or any(_covers(entry, parts.hostname or "", port) for entry in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is `*`, a network, or a host or domain with or without its port."""
    name = entry.rpartition("://")[2].rstrip("/")
    with suppress(ValueError):
        return ip_address(host) in ip_network(name, strict=False)
    name = name.removesuffix(f":{port}").strip("[]")
    return name in ("*", host) or (bool(name) and host.endswith(f".{name.lstrip('*.')}"))
