"""Scripts whose answers are in the call itself, with values drawn afresh so that they must be copied, not learned."""

import random

from bothways.data.script import Exchange, Script
from bothways.data.templates import expand
from bothways.data.written import written_script

ABOUT_THE_USER = (
    (
        "<name>",
        "(my name is|hi I'm|call me) {}",
        "Nice to meet you, {}.",
        "(what's|do you remember) my name",
        "Your name is {}.",
    ),
    ("<city>", "(I live in|I've just moved to) {}", "How do you like {}?", "where do I live", "You live in {}."),
    (
        "<name>",
        "my (dog is called|dog's name is) {}",
        "{} is a fine name for a dog.",
        "what's my dog('s name| called)",
        "Your dog is called {}.",
    ),
    (
        "<dish>",
        "my favorite food is {}",
        "Good choice. What do you like about {}?",
        "what's my favorite food",
        "Your favorite food is {}.",
    ),
)
"""The value, how it is told, the reply, the question and the answer."""
AGAIN = "(|sorry) (say that again|can you repeat that|what did you say|what was that|pardon|one more time please)"


def recall_script(rng: random.Random) -> Script:
    if rng.random() < 0.35:
        first = written_script("facts", rng).exchanges[0]
        return Script((first, Exchange(expand(AGAIN, rng), first.reply)))
    told, reply, asked, answer = _filled(rng.choice(ABOUT_THE_USER), rng)
    between = written_script("facts", rng).exchanges[: rng.randrange(2)]
    return Script((Exchange(told, reply), *between, Exchange(asked, answer)))


def _filled(row: tuple[str, ...], rng: random.Random) -> list[str]:
    value = expand(row[0], rng)
    value = value if row[0] == "<dish>" else value.title()
    return [expand(template, rng).format(value) for template in row[1:]]
