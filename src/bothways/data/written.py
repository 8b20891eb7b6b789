"""Model-written scripts that ship with the package.

Scripts are separated by blank lines. `S:` gives instructions, `U:` and `A:` lines alternate, and ` | ` separates
alternatives, any of which fits.
"""

import random
from functools import cache
from importlib import resources

from bothways.data.script import Exchange, Script


@cache
def _paragraphs(name: str) -> list[list[tuple[str, list[str]]]]:
    text = (resources.files("bothways.data") / "scripts" / f"{name}.txt").read_text(encoding="utf-8")
    return [[(line[0], line[3:].split(" | ")) for line in part.strip().splitlines()] for part in text.split("\n\n")]


def written_script(name: str, rng: random.Random) -> Script:
    """One script of a file. Those with more ways to ask are the more common requests, and are drawn more often."""
    paragraphs = _paragraphs(name)
    lines = rng.choices(paragraphs, [len(lines[0][1]) for lines in paragraphs])[0]
    said = {role: [rng.choice(options) for who, options in lines if who == role] for role in "SUA"}
    return Script(tuple(map(Exchange, said["U"], said["A"])), " ".join(said["S"]))


def words() -> set[str]:
    names = ("smalltalk", "conversations", "facts", "long")
    lines = (line for name in names for paragraph in _paragraphs(name) for line in paragraph)
    return {word for _, options in lines for text in options for word in text.lower().split()}
