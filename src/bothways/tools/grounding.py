"""Holds a call's arguments to what was said, and finds a required one that nobody gave. It never chooses the tool."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from bothways.dialogue import Action
from bothways.tools.amounts import amounts
from bothways.tools.arguments import Argument
from bothways.tools.mentions import REPAIRS, Form, Strength
from bothways.tools.requests import Request, first_request, used
from bothways.tools.tool import MAX_ENUM_VALUES, Tool
from bothways.tools.words import stems, words_of

Source = Literal["user", "assistant", "result", "fact"]
Entry = tuple[Source, str] | Action
"""One step of the conversation so far. A fact is other text from the application."""
LONGEST_REQUEST = 96
LONGEST_COPIED = 32
"""Words. Text from a longer request is left to the backbone."""
LONGEST_FACTS = 160
SURE_IF_LIKELY, SURE_IF_UNHEARD = 0.3, 0.8
"""How likely the backbone must find an optional value that was heard unclearly, or not at all, for it to be kept."""
SURE_IF_REWORDED = 0.9
"""The same for a required choice that was not heard. A synonym gets about 0.99, and a favourite guess up to 0.8."""

_AGAIN = frozenset(
    words_of("yes yeah yep yup sure okay ok all right alright go ahead do it that confirm confirmed i'm i am of course")
    + words_of("please thanks thank you and um uh oh try again once more the same can could")
)
_ASKS_FOR_VALUE = re.compile(r"\b(what|which|how (many|much|long)|when|where|who)\b(?!.*\b(else|help|for you)\b).*\?")


@dataclass
class Grounded:
    tool: Tool
    """With its schema narrowed."""
    optional: dict[str, float] = field(default_factory=dict)
    """For each argument that may be dropped, how likely the backbone must have found it."""
    heard: str = ""
    is_founded: Callable[[str, Any, float], bool] = lambda *_: True
    """Whether the conversation gives grounds for an argument's value, which the backbone found so likely."""

    def unspoken(self, arguments: dict[str, Any], chance: Callable[[str], float]) -> str | None:
        """The first required argument whose value can only be a guess."""
        required = [name for name in self.tool.parameters.get("required", []) if name not in self.optional]
        return next((name for name in required if not self.is_founded(name, arguments[name], chance(name))), None)

    def kept(self, arguments: dict[str, Any], chance: Callable[[str], float]) -> dict[str, Any]:
        """`arguments` without optional ones that are guesses, or that only repeat words of another."""
        kept = dict(arguments)
        for name in [name for name in reversed(arguments) if name in self.optional]:
            said = _padded(kept[name])
            inside = any(said in _padded(v) for other, v in kept.items() if other != name and isinstance(v, str))
            if chance(name) < self.optional[name] or (inside and _padded(self.heard).count(said) == 1):
                del kept[name]
        return kept


def _padded(value: Any) -> str:
    return f" {' '.join(words_of(str(value)))} "


class Grounding:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._forms: dict[str, Form] = {}

    def form(self, name: str) -> Form:
        if name not in self._forms:
            self._forms[name] = Form(self._tools[name])
        return self._forms[name]

    def narrow(self, name: str, entries: Sequence[Entry], rivals: Sequence[str] = ()) -> Grounded:
        """The arguments that `entries` leave open for a call to `name`. `rivals` are the other tools in view."""
        form = self.form(name)
        tool, (words, calls) = form.tool, _turn(form, entries)
        before = [entry for entry in entries if isinstance(entry, Action) and entry.name == name]
        if not form.arguments:
            return Grounded(tool)
        if before and words and _AGAIN.issuperset(words) and not calls:
            fixed = before[-1].arguments or {}
            return Grounded(_with(tool, {key: {"const": value} for key, value in fixed.items()}, list(fixed)))
        request = self._request(form, words, calls, rivals)
        evidence = _Evidence(form, request, words, entries, before[-1].arguments or {} if before else {})
        properties, optional = {}, {}
        required = list(tool.parameters.get("required", []))
        for key, argument in form.arguments.items():
            if not (choice := evidence.choice(argument)):
                continue
            properties[key] = choice.schema
            if not argument.required:
                required += [key] * choice.due
                optional[key] = choice.sure
        return Grounded(_with(tool, properties, required), optional, " ".join(words), evidence.is_founded)

    def complete(self, name: str, entries: Sequence[Entry]) -> Grounded:
        """For a tool that the backbone knows well. Any value goes, but a choice that was spoken is not left out."""
        form, due = self.form(name), self.narrow(name, entries).tool.parameters.get("required", [])
        spoken = [key for key, it in form.arguments.items() if it.required or (it.kind == "enum" and key in due)]
        return Grounded(_with(form.tool, form.tool.parameters["properties"], spoken) if spoken else form.tool)

    def _request(self, form: Form, turn: list[str], calls: list[tuple[int, Action]], rivals: Sequence[str]) -> Request:
        """The first request that `calls`, each made after so many of the words, have not met."""
        words = list(turn)
        for made_at, call in calls:
            corrected = call.name == form.tool.name and REPAIRS.intersection(turn[made_at:][:2])
            if call.name in self._tools and not corrected:
                other = self.form(call.name)
                start, end = used(other, first_request(other, words, [form.tool.name, *rivals]), call, made_at)
                words[start:end] = [""] * (end - start)
        return first_request(form, words, rivals)


def _turn(form: Form, entries: Sequence[Entry]) -> tuple[list[str], list[tuple[int, Action]]]:
    """The user's words since the last finished exchange, and the calls made among them."""
    first = len(entries)
    spoke = False
    for index, entry in reversed(list(enumerate(entries))):
        kind, text = ("call", "") if isinstance(entry, Action) else entry
        if kind == "assistant" and spoke:
            names = stems(" ".join(name for name, argument in form.arguments.items() if argument.required))
            if not (_ASKS_FOR_VALUE.search(text.lower()) or ("?" in text and stems(text) & names)):
                break
        if kind == "user":
            first, spoke = index, True
    words: list[str] = []
    calls = []
    for entry in entries[first:]:
        if isinstance(entry, Action):
            calls.append((len(words), entry))
        elif entry[0] == "user":
            words += entry[1].split()
        elif entry[0] == "assistant" and "?" in entry[1] and calls:
            # That call failed or was only half of the matter, so its words are needed again.
            calls = [call for call in calls if call[1].name != form.tool.name]
    cut = max(0, len(words) - LONGEST_REQUEST)
    return words[cut:], [(at - cut, call) for at, call in calls if at > cut]


@dataclass(frozen=True)
class _Choice:
    schema: Any
    sure: float = 0
    """How likely the backbone must find it, if it is optional."""
    due: bool = False
    """It was clearly spoken, and may not be left out."""


class _Evidence:
    """What the request, the results and the earlier call to the same tool have to offer each argument."""

    def __init__(
        self, form: Form, request: Request, turn: list[str], entries: Sequence[Entry], earlier: dict[str, Any]
    ) -> None:
        self._form, self._request, self._earlier = form, request, earlier
        texts = [entry for entry in entries if not isinstance(entry, Action)]
        last_turn = max((index for index, (kind, _) in enumerate(texts) if kind == "user"), default=0)
        self._fresh = " , ".join(text for kind, text in texts[last_turn:] if kind == "result")
        """The results that came after the user's last words."""
        self._given = " , ".join(text for kind, text in texts if kind in ("result", "fact"))
        self._said = " , ".join(text for kind, text in texts if kind in ("user", "assistant"))
        self._refused = [mention for mention in request.mentions if mention.withdrawn]
        """Values that were withdrawn, or that belong to another request."""
        if request.words[request.start : request.end] != turn:
            self._refused += [mention for mention in form.mentions(turn) if mention.strength is Strength.CLEAR]

    def choice(self, argument: Argument) -> _Choice | None:
        """None if it is to be left out."""
        request = self._request
        free = _Choice(self._form.tool.parameters["properties"][argument.name], SURE_IF_LIKELY)
        if argument.kind == "other":
            choice = free if request.unexplained or request.mentions or self._given else None
        elif argument.kind == "text":
            is_long = sum(map(bool, request.words[request.start :])) > LONGEST_COPIED
            choice = free if is_long else _among(argument, self._texts(argument))
        else:
            choice = self._heard(argument) or (None if argument.required else self._unheard(argument))
        return choice or (free if argument.required else None)

    def is_founded(self, name: str, value: Any, chance: float) -> bool:
        argument, request = self._form.arguments.get(name), self._request
        if not argument or argument.many or value == self._earlier.get(name) or "default" in argument.schema:
            return True
        if argument.kind == "text":
            return not all(map(self._form.explains, words_of(str(value))))
        if argument.kind not in ("number", "enum") or any(name in mention.options for mention in request.mentions):
            return True
        # A number that this turn gives to another argument is no grounds for this one.
        is_taken = any(value in values for mention in request.mentions for values in mention.options.values())
        if value in _found(argument, self._given if is_taken else f"{self._given} , {self._said}"):
            return True
        # An enum's value may have been said in other words.
        is_reworded = bool(request.unexplained) and chance >= SURE_IF_REWORDED
        return argument.kind == "enum" and (len(argument.values) == 1 or is_reworded)

    def _heard(self, argument: Argument) -> _Choice | None:
        mine = [m for m in self._request.mentions if argument.name in m.options and not m.withdrawn]
        if not mine:
            return None
        strength = max(mention.strength for mention in mine)
        mine = [mention for mention in mine if mention.strength in (strength, Strength.AMBIGUOUS)]
        sharing = {name for mention in mine for name in mention.options}
        if len(sharing) == 1 and not argument.many:
            mine = [mention for mention in mine if mention.exact and mention.strength is strength] or mine
        values = [value for mention in mine for value in mention.options[argument.name]]
        clear = strength is Strength.CLEAR and len(mine) >= len(sharing)
        # The backbone can weigh an unclear word against a synonym, but only among the values that it was shown.
        unseen = argument.kind == "number" or len(argument.values) > MAX_ENUM_VALUES
        # A faint number stands beside its argument's name, as in "free strokes".
        is_named = argument.kind == "number" and strength is Strength.FAINT
        best_guess = strength is Strength.LIKELY or is_named or not self._request.unexplained
        if argument.required and not (clear or (unseen and best_guess and len(mine) >= len(sharing))):
            return None
        if clear and argument.many and len(sharing) == 1 and len(values) == len(mine):
            return _Choice({"const": list(dict.fromkeys(values))}, due=True)
        values += [] if clear else _found(argument, self._fresh)
        return _among(argument, values, 0 if strength is Strength.CLEAR else SURE_IF_LIKELY, clear)

    def _unheard(self, argument: Argument) -> _Choice | None:
        """An optional value may still come from a result, or be said in other words."""
        values = _found(argument, self._given if argument.kind == "number" else self._fresh)
        if argument.kind == "switch" or (argument.kind == "enum" and self._request.unexplained):
            values += argument.values or [True, False]
        refused = [value for mention in self._refused for value in mention.options.get(argument.name, ())]
        return _among(argument, [value for value in values if value not in refused], SURE_IF_UNHEARD)

    def _texts(self, argument: Argument) -> list[str]:
        """The stretches of words that a free string could copy. A required one may run on past an "and"."""
        request = self._request
        words = request.words[request.start : None if argument.required else request.end]
        loose = {index - request.start for index in request.unexplained}
        values = [text for text, at in _stretches(words, LONGEST_COPIED) if argument.required or loose.intersection(at)]
        values += [text.replace(" ", "") for text in values if re.fullmatch(r"(\d+|\w)( (\d+|\w))+", text)]
        sources = [self._fresh]
        if argument.required:
            sources = [self._given, "" if loose else self._said]
            values += [value for value in [self._earlier.get(argument.name)] if isinstance(value, str)]
        for source in sources:
            for piece in re.split(r"[,:.?!](?: |$)", " ".join(source.split()[-LONGEST_FACTS:])):
                values += [piece.strip(), *(text for text, _ in _stretches(piece.split(), 4))]
        low, high = argument.schema.get("minLength", 1), argument.schema.get("maxLength", 1000)
        return [value for value in values if max(low, 1) <= len(value) <= high]


def _found(argument: Argument, text: str) -> list[Any]:
    """The argument's values in a written text."""
    if argument.kind == "number":
        return argument.valid([amount.values[0] for amount in amounts(re.findall(r"-?\d+(?:\.\d+)?", text))][-32:])
    padded = _padded(text)
    return [value for value in argument.values if text and _padded(value) in padded]


def _stretches(words: Sequence[str], longest: int) -> Iterator[tuple[str, range]]:
    for start in range(len(words)):
        for end in range(start + 1, min(len(words), start + longest) + 1):
            if not words[end - 1]:
                break
            yield " ".join(words[start:end]), range(start, end)


def _among(argument: Argument, values: Sequence[Any], sure: float = 0, due: bool = False) -> _Choice | None:
    one = {"enum": list(dict.fromkeys(values))}
    several = {"type": "array", "items": one, "minItems": 1, "maxItems": len(one["enum"])}
    return _Choice(several if argument.many else one, sure, due) if values else None


def _with(tool: Tool, properties: Mapping[str, Any], required: list[str]) -> Tool:
    return replace(tool, parameters={**tool.parameters, "properties": properties, "required": required})
