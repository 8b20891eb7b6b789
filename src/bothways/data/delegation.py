"""A script as it goes when a larger model stands behind this one."""

import random
from dataclasses import replace

from bothways.data.script import Exchange, ToolUse
from bothways.tools.delegate import DELEGATE, FAILURES, PLAN, READY


def delegated(exchange: Exchange, rng: random.Random) -> Exchange:
    """The back end's own words are not learned, so a short stand-in will do for them."""
    if rng.random() < 0.15:
        error = rng.choice(FAILURES)
        use, reply = ToolUse(PLAN, DELEGATE.name, {}, False, {"error": error}), f"Sorry, {error}."
    else:
        use, reply = ToolUse(PLAN, DELEGATE.name, {}, True, READY), " ".join(exchange.reply.split()[:8])
    return replace(exchange, reply=reply, calls=(use,))
