"""Model-written sentence templates and word lists, and how they expand.

A template is one line. `(a|b)` is a choice, `<name>` is an entry of a word list in `words.toml` or
`foreign_words.toml`, and `{name}` is a slot that the caller fills. One that starts in lower case is an imperative,
which can follow "could you".
"""

import random
import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from num2words import num2words

SLOT = re.compile(r"\{(\w+)\}")
DIGIT_SHARE = 0.75

_CHOICE = re.compile(r"\(([^()]*)\)")
_WORD_LIST = re.compile(r"<(\w+)>")
_ARTICLE = re.compile(r"\ba (?=[aeio])")
_QUESTION = re.compile(r"(what|which|how|when|where|who|is|are|did|does|do (you|i|we)|(can|could|would|will) )", re.I)


@cache
def load(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text(encoding="utf-8"))


def lines(text: str) -> list[str]:
    """The entries of a block of text: one a line, or separated by semicolons."""
    return [entry.strip() for entry in re.split(r"[;\n]", text) if entry.strip()]


@cache
def words(name: str) -> list[str]:
    return lines((load("foreign_words") | load("words"))[name])


def expand(template: str, rng: random.Random) -> str:
    """One reading of `template`, with its slots still open."""
    while _CHOICE.search(template):
        template = _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), template)
    text = " ".join(_WORD_LIST.sub(lambda name: expand(rng.choice(words(name[1])), rng), template).split())
    return _ARTICLE.sub("an ", text)


def spoken_number(number: int, rng: random.Random) -> str:
    """A number as a transcript has it: mostly digits, sometimes words."""
    return str(number) if rng.random() < DIGIT_SHARE else num2words(number).replace("-", " ").replace(",", "")


def sentence(request: str, rng: random.Random) -> str:
    """A request as a whole sentence, often with polite words around it."""
    if request[0].islower() and rng.random() < 0.45:
        request = f"{expand('<polite>', rng)} {request}"
    question = _QUESTION.match(request)
    if rng.random() < 0.15:
        request = f"{expand('<opener>', rng)}, {request if re.match(r'I[^a-z]', request) else uncapitalized(request)}"
    if rng.random() < 0.18 and "please" not in request.lower():
        request += expand("<closer>", rng)
    return capitalized(request) + ("?" if question else ".")


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def uncapitalized(text: str) -> str:
    return text[:1].lower() + text[1:]
