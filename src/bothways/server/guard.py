"""Who may connect. Without a key, only programs on this machine and our own page may, so no other site can."""

import ipaddress
import secrets
from collections.abc import Mapping
from urllib.parse import urlsplit

KEY_PROTOCOL = "openai-insecure-api-key."
"""A browser cannot set a header on a socket, so it offers the key as a subprotocol with this prefix."""


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def may_talk(headers: Mapping[str, str], key: str | None) -> bool:
    if key:
        offered = [part.strip() for part in headers.get("sec-websocket-protocol", "").split(",")]
        given = [
            headers.get("authorization", "").removeprefix("Bearer "),
            *(p.removeprefix(KEY_PROTOCOL) for p in offered),
        ]
        return any(secrets.compare_digest(candidate.encode(), key.encode()) for candidate in given)
    host = headers.get("host", "")
    try:
        # Another name for this address is how a page elsewhere would reach it, by DNS rebinding.
        return is_loopback(urlsplit(f"//{host}").hostname) and headers.get("origin") in (None, f"http://{host}")
    except ValueError:
        return False
