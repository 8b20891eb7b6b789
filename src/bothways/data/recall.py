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
ABOUT_THE_ROLE = (
    (
        "<name>",
        "(Your name is|You are|You are called) {}.",
        "(what's your name|who am I talking to|who are you)",
        "My name is {}.",
    ),
    (
        "<venue>",
        "You (work for|answer the phone at) {}.",
        "(who do you work for|what company is this)",
        "I work for {}.",
    ),
    ("<clock>", "(We open|Opening time is|The doors open) at {}.", "(when|what time) do you open", "We open at {}."),
    ("<clock>", "(We close|Closing time is) at {}.", "(when do you close|how late are you open)", "We close at {}."),
    ("<street>", "(We are at|The address is) {}.", "(where are you|what's the address)", "The address is {}."),
    ("$<amount>", "(Delivery costs|The delivery fee is) {}.", "how much is delivery", "Delivery costs {}."),
    ("<name>", "The (user|caller)('s name is| is called) {}.", "(what's|do you know) my name", "Your name is {}."),
    ("<weekday>", "We are closed (|every) {}.", "(which|what) day are you closed", "We are closed {}."),
)
"""The value, the instruction, the question and the answer."""
AGAIN = "(|sorry) (say that again|can you repeat that|what did you say|what was that|pardon|one more time please)"


def recall_script(rng: random.Random) -> Script:
    kind = rng.random()
    if kind < 0.2:
        first = written_script("facts", rng).exchanges[0]
        return Script((first, Exchange(expand(AGAIN, rng), first.reply)))
    if kind < 0.55:
        told, reply, asked, answer = _filled(rng.choice(ABOUT_THE_USER), rng)
        between = written_script("facts", rng).exchanges[: rng.randrange(2)]
        return Script((Exchange(told, reply), *between, Exchange(asked, answer)))
    facts = [_filled(fact, rng) for fact in rng.sample(ABOUT_THE_ROLE, rng.randint(1, 4))]
    asked_for = rng.sample(facts, min(len(facts), 2))
    return Script(tuple(Exchange(asked, answer) for _, asked, answer in asked_for), " ".join(fact[0] for fact in facts))


def _filled(row: tuple[str, ...], rng: random.Random) -> list[str]:
    value = expand(row[0], rng)
    value = value if row[0] in ("<dish>", "<clock>") else value.title()
    return [expand(template, rng).format(value) for template in row[1:]]
