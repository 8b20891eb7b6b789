"""The words in tools' names and descriptions, and in requests, as they are compared."""

import re

_PIECE = re.compile(r"\d+(?:[.:]\d+)*(?:st\b|nd\b|rd\b|th\b|[%°])?|[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*(?:'[a-z]+)?")
_COMMON = """a about actually ahead all also am an and any are as at be been but by can can't could did do does don't
for from get give go going got had has have he hello her here hey hi him his how i i'd i'll i'm i've if in into is it
it's its just kindly let let's like make may me mean meant might much my need no not now of oh ok okay on one or our
please put right she should so some sorry tell than thank thanks that that's the their them then there these they this
those to too uh um us use very wait want was we we'd well were what what's when where which who will with would yeah
yes you your"""
COMMON = frozenset(_COMMON.split())
"""Words that any request may hold, whatever it asks for."""


def words_of(text: str) -> list[str]:
    """In lower case, with identifiers taken apart: `getTankPH2` is get, tank, ph, 2."""
    return [word.lower() for word in _PIECE.findall(text)]


def stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|ies|es|[esy])$", "", word.removesuffix("'s"))[:6]


def stems(text: str) -> set[str]:
    return {stem(word) for word in words_of(text) if word not in COMMON and word[0].isalpha()}


def plan_for(name: str) -> str:
    """The plan that goes before a call to an application's tool."""
    return " ".join(words_of(name)[:3])
