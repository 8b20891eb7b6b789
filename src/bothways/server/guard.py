"""Who may connect. Without a key, only programs on this machine and our own page may, so no other site can."""

import ipaddress
import secrets
from collections.abc import Collection, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

KEY_PROTOCOL = "openai-insecure-api-key."
"""A browser cannot set a header on a socket, so it offers the key as a subprotocol with this prefix."""


def is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def check_exposure(host: str, key: str | None) -> None:
    if not key and not is_loopback(host):
        raise ValueError(f"{host} can be reached from other machines, so it needs a key: set BOTHWAYS_API_KEY")


def origin(url: str) -> str:
    """As a browser would send it."""
    parts = urlsplit(url.lower())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or "*" in url:
        raise ValueError(f"--allow-origin must name one site, like https://app.example.com, not {url!r}")
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")


def is_local(headers: Mapping[str, str], peer: str | None) -> bool:
    """Another name for this address is how a page elsewhere would reach it, by DNS rebinding."""
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{headers.get('host', '')}").hostname) and (not peer or is_loopback(peer))
    return False


def may_talk(
    headers: Mapping[str, str], key: str | None, origins: Collection[str] = (), peer: str | None = None
) -> bool:
    host = headers.get("host", "")
    if headers.get("origin") not in (None, f"http://{host}", f"https://{host}", *origins):
        return False
    if not key:
        return is_local(headers, peer)
    offered = [part.strip() for part in headers.get("sec-websocket-protocol", "").split(",")]
    given = [headers.get("authorization", "").removeprefix("Bearer "), *(p.removeprefix(KEY_PROTOCOL) for p in offered)]
    return any(secrets.compare_digest(candidate.encode(), key.encode()) for candidate in given)
