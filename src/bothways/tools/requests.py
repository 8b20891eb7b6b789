"""Which of a turn's words ask for the next call, so that two requests do not borrow each other's values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bothways.dialogue import Action
from bothways.tools.mentions import JOINS, Form, Mention, Strength
from bothways.tools.words import stem, stems


@dataclass
class Request:
    words: list[str]
    """Those of the whole turn, with the ones that earlier calls used left blank."""
    start: int
    end: int
    mentions: list[Mention]
    """Those between `start` and `end`."""
    unexplained: list[int]
    """Where it has words that are neither common, nor the tool's own, nor a clear value."""


def first_request(form: Form, words: list[str], rivals: Sequence[str] = ()) -> Request:
    """It ends at an "and" after which one of the `rivals` is named, or an argument is given again."""
    mentions = form.mentions(words)
    live = [mention for mention in mentions if mention.strength and not mention.withdrawn]
    inside = {i for m in live if m.strength >= Strength.LIKELY for i in range(m.start, m.end)}
    theirs = stems(" ".join(name for name in rivals if name != form.tool.name))
    joins = [i for i, word in enumerate(words) if word in JOINS and i not in inside and not _pair(live, words, i)]
    start, end, given, begun = 0, len(words), Counter[str](), False
    for low, high in zip([0, *joins], [*joins, len(words)], strict=True):
        said = {stem(words[index]) for index in range(low, high) if index not in inside}
        here = [m for m in live if low <= m.start < high and m.strength is not Strength.LIKELY]
        foreign = bool(said & theirs - form.described) and not said & stems(form.tool.name) - theirs
        again = any(all(given[n] >= len(m.options) and not form.arguments[n].many for n in m.options) for m in here)
        if begun and (foreign or again):
            end = low
            break
        if foreign and high < len(words) and not here:
            start = high
        else:
            given.update(name for mention in here for name in mention.options)
            begun = begun or bool(here or said & form.named)
    mine = [mention for mention in mentions if start <= mention.start < end]
    _share_out(form, [mention for mention in mine if mention.strength >= Strength.LIKELY and not mention.withdrawn])
    clear = {i for m in mine if m.strength is Strength.CLEAR or m.withdrawn for i in range(m.start, m.end)}
    loose = [i for i in range(start, end) if words[i] and i not in clear and not form.explains(words[i])]
    return Request(words, start, end, mine, loose)


def used(form: Form, request: Request, call: Action, made_at: int) -> tuple[int, int]:
    """The words that `call`, made after `made_at` of them, has dealt with."""
    words, last = request.words, request.start
    live = [m for m in request.mentions if m.strength and not m.withdrawn and m.start < made_at]
    taken = []
    for name, given in (call.arguments or {}).items():
        for value in given if isinstance(given, list) else [given]:
            if mention := next((m for m in live if value in m.options.get(name, ())), None):
                taken.append(mention)
            elif isinstance(value, str) and (span := find(words, value)):
                last = max(last, span[1])
    for join in (index for index, word in enumerate(words) if word in JOINS):
        if len(met := [mention for mention in _pair(live, words, join) if mention in taken]) == 1:
            return min(met[0].start, join), max(met[0].end, join + 1)
    last = max([last, *(mention.end for mention in taken)])
    begun = next((index for index, word in enumerate(words) if word and word not in JOINS), 0)
    joins = (index for index in range(max(last, begun), made_at) if words[index] in JOINS)
    return request.start, next(joins, last if last > request.start else made_at)


def find(words: Sequence[str], value: str) -> tuple[int, int] | None:
    """Where `value` is among the words, as it is spelled."""
    wanted = value.lower().split()
    starts = (start for start in range(len(words)) if wanted and list(words[start : start + len(wanted)]) == wanted)
    return next(((start, start + len(wanted)) for start in starts), None)


def _pair(mentions: Sequence[Mention], words: Sequence[str], join: int) -> list[Mention]:
    """The two values that an "and" joins, if they share the other words, as in "the red and the blue lamp"."""
    after = join + 1 + (words[join + 1 : join + 2] == ["the"])
    both = [mention for mention in mentions if mention.end == join or mention.start == after]
    return both if len(both) == 2 and both[0].options.keys() & both[1].options.keys() else []


def _share_out(form: Form, mentions: list[Mention]) -> None:
    """A value that fits several arguments goes to a required one that has no other, and not to one that has its own."""
    for mention in mentions * 2:
        others = [other.options for other in mentions if other is not mention]
        wanting = {n: v for n, v in mention.options.items() if not any(o.keys() == {n} for o in others)}
        needy = {n: v for n, v in wanting.items() if form.arguments[n].required and not any(n in o for o in others)}
        mention.options = needy or wanting or mention.options
