"""Speech that reaches the microphone and is meant for someone else."""

import random
from collections.abc import Sequence

from bothways.data.templates import expand, lines, load


def _draw(name: str, rng: random.Random) -> str:
    return expand(rng.choice(lines(load("overheard")[name])), rng)


def side_talk(rng: random.Random) -> str:
    """The user, to a person or a pet."""
    if rng.random() < 0.35:
        return _draw("plain", rng)
    name, said = _draw("pet_name", rng), _draw("named" if rng.random() < 0.8 else "plain", rng)
    return f"{said} {name}" if rng.random() < 0.15 else f"{expand('(|||hey|oh)', rng)} {name}, {said}".strip()


def broadcast(rng: random.Random, sentences: Sequence[str] = ()) -> str:
    """A sentence from a television, which may be anything, and is often joined in the middle."""
    words = (rng.choice(sentences) if sentences and rng.random() < 0.55 else _draw("broadcast", rng)).split()
    return " ".join(words[rng.randrange(len(words) // 2 + 1) * (rng.random() < 0.3) :])
