"""Single exchanges made up from word lists."""

import random

from bothways.data.script import Exchange
from bothways.data.templates import expand

NO_ORDERS = "That sounds good, but I can't take orders, sorry."
UNKNOWN_NAMES = (
    ("who (is|was) {}", "I'm not sure who {} is."),
    ("(what is|what's a|what are) {}", "I'm not sure what {} is."),
    ("(tell me about|what do you know about) {}", "I don't know anything about {}, sorry."),
    ("where is {}", "I'm not sure where {} is."),
    ("what('s| is) the capital of {}", "I don't know the capital of {}."),
    ("who (wrote|invented|discovered|founded) {}", "I'm not sure about that one, sorry."),
    ("(when was {} born|what did {} (do|invent|write))", "I don't know anything about {}, sorry."),
)


def wish(rng: random.Random) -> Exchange:
    """A request in the manner of a command, for something that no tool provides."""
    opening = "(can I (have|get)|could I (have|get)|may I have|I'd like|I want|I'll have|"
    opening += "(make|get|bring|give|order|fetch|cook) me)"
    thing = "(a|a|some) (|small|large|hot|cold|light|dark|double|<kind>|<flavor>) "
    thing += "(<dish>|<treat>|<grocery>|<goods>|tea|juice|sandwich)"
    extra = "(||with (|extra|some|no) <grocery>|with <grocery> and <treat>|please|to go)"
    return Exchange(expand(f"{opening} {thing} {extra}", rng), NO_ORDERS)


def made_up(rng: random.Random) -> Exchange:
    """A question about a name that nobody knows, as when the ear mishears one."""
    syllable = "(b|d|k|l|m|n|p|r|s|t|v|z|br|gr|th|sh|f|h)(a|e|i|o|u|a|o)"
    word = f"{syllable}(|{syllable})(n|r|l|s|k|nd|ck|ton|via|lean|son|nder|ski|ris|nt|dor)"
    name = expand(rng.choice([word, word, f"<name> {word}", f"{word} {word}"]), rng).title()
    question, reply = rng.choice(UNKNOWN_NAMES)
    return Exchange(expand(question, rng).format(name), reply.format(name))


def dictation(rng: random.Random) -> Exchange:
    """A number given in groups, with pauses between them."""
    what, sizes = rng.choice([("phone number", (3, 3, 4)), ("number", (3, 3, 4)), ("code", (3, 3)), ("zip code", (5,))])
    groups = ["".join(rng.choices("0123456789", k=size)) for size in sizes]
    spoken = ", ".join(" ".join(group) if rng.random() < 0.4 else group for group in groups)
    opening = rng.choice(["my {} is", "the {} is,", "my {}, it's", "here's my {},"]).format(what)
    return Exchange(f"{opening} {spoken}", f"Got it. Your {what} is {'-'.join(groups)}.")
