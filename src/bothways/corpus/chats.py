"""A dialogue in OpenAI's chat format, as a script."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from itertools import pairwise
from typing import Any, Literal

from pydantic import BaseModel, Json
from pydantic_core import from_json

from bothways.corpus.records import checked
from bothways.corpus.studio import NO_RESULT
from bothways.data.script import Exchange, Script, ToolUse
from bothways.tools.home import Home
from bothways.tools.mentions import JOINS
from bothways.tools.shortlist import Shortlist
from bothways.tools.speakable import Speakable
from bothways.tools.tool import Tool, parse_tools
from bothways.tools.words import plan_for, stem, words_of
from bothways.voices.spoken import spoken_text

MOST_WORDS = 1200
"""In a whole dialogue: under ten minutes of speech."""
GREET = "Greet the user."


class _Part(BaseModel):
    type: Literal["text"]
    text: str


class _Function(BaseModel):
    name: str
    arguments: dict[str, Any] | Json[dict[str, Any]] | Literal[""] = ""


class _Call(BaseModel):
    id: str | None = None
    function: _Function
    plan: str = ""
    trigger: str = ""


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        return " ".join(part.text for part in self.content) if isinstance(self.content, list) else self.content or ""


class _Chat(BaseModel):
    messages: list[_Message]
    tools: list[Any] | None = None


@dataclass(frozen=True)
class Turn(Exchange):
    meanwhile: str = ""
    """What the assistant wrote beside its calls."""
    annotated: bool = False
    """Whether the file gave plans or triggers of its own."""

    @property
    def acknowledgement(self) -> str:
        return self.meanwhile or super().acknowledgement

    @property
    def is_chat(self) -> bool:
        """It may hang on the answer before it, so it is never moved ahead of a slow call's result."""
        return False


@cache
def built_in() -> dict[str, Tool]:
    return {tool.name: tool for tool in Home(now=datetime.now).tools()}


def script_of(place: str, record: dict[str, Any]) -> Script:
    """Without `tools`, its calls are to the built-in ones."""
    chat: _Chat = checked(_Chat, place, record)
    try:
        tools = built_in() if chat.tools is None else {tool.name: tool for tool in parse_tools(chat.tools)}
        turns = [_turn(messages, tools) for messages in _exchanges(chat.messages)]
        if not turns:
            raise ValueError("the assistant never answers")
        if any(not turn.reply for turn in turns[:-1]):
            raise ValueError("only the last calls of a dialogue may go without a result and an answer")
        if (count := sum(len(f"{turn.user} {turn.meanwhile} {turn.reply}".split()) for turn in turns)) > MOST_WORDS:
            raise ValueError(f"too long: {count} words, and a dialogue may have {MOST_WORDS}")
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
    shown = [] if chat.tools is None else Shortlist(list(tools.values())).always
    shown += [tools[use.name].signature for turn in turns for use in turn.calls if chat.tools]
    rules = " ".join(message.text for message in chat.messages if message.role in ("system", "developer"))
    return Script(tuple(turns), " ".join(rules.split()), tuple(dict.fromkeys(shown)))


def words_until(trigger: str, text: str, after: int = 0) -> int | None:
    """How many words of `text` have been said when `trigger`, a quotation from it, first ends past `after` of them."""
    wanted, said = words_of(trigger), []
    for count, word in enumerate(text.split(), 1):
        said += words_of(word)
        if wanted and count > after and said[-len(wanted) :] == wanted:
            return count
    return None


def marked(text: str, calls: Sequence[ToolUse], marks: Sequence[tuple[str, str]]) -> tuple[ToolUse, ...]:
    """Calls with their plans and triggers, where those are not empty. Raises ValueError if `text` lacks a trigger."""
    done, latest = [], 0
    for use, (plan, trigger) in zip(calls, marks, strict=True):
        count = use.after_words
        if trigger and not use.chained:
            if not (count := words_until(trigger, text, latest - 1) or words_until(trigger, text)):
                raise ValueError(f"the trigger {trigger[:60]!r} is not among the user's words")
            latest = max(latest, count)
        early = count if count and count < len(text.split()) else None
        done.append(replace(use, plan=" ".join(plan.split()) or use.plan, after_words=early))
    return tuple(done)


def _exchanges(messages: list[_Message]) -> list[list[_Message]]:
    """The user's messages and all that answer them. A last one that nothing answers is dropped."""
    groups: list[list[_Message]] = []
    for message in (message for message in messages if message.role not in ("system", "developer")):
        if not groups or (message.role == "user" and groups[-1][-1].role != "user"):
            groups.append([])
        groups[-1].append(message)
    return [group for group in groups if group[-1].role != "user"]


def _turn(messages: list[_Message], tools: dict[str, Tool]) -> Turn:
    asked = [message.text for message in messages if message.role == "user"]
    answers = [message for message in messages if message.role == "assistant"]
    results = [message for message in messages if message.role == "tool"]
    rounds = [message for message in answers if message.tool_calls]
    user = _speakable("user", asked) if asked else GREET
    calls, marks = [], []
    for number, message in enumerate(rounds):
        for index, call in enumerate(message.tool_calls or ()):
            result = next((r for r in results if r.tool_call_id in (call.id, None) or not call.id), None)
            results = [other for other in results if other is not result]
            calls.append(_use(call, result, tools, chained=number > 0 and index == 0))
            marks.append((call.plan, call.trigger))
    if results:
        raise ValueError("a tool's result answers no call")
    last = max((index for index, message in enumerate(answers) if message.tool_calls), default=-1)
    before, after = ([m.text for m in part if m.text.strip()] for part in (answers[: last + 1], answers[last + 1 :]))
    if any(use.output is NO_RESULT for use in calls) and (after or len(rounds) > 1):
        raise ValueError("a call has no result, and the assistant goes on")
    return Turn(
        user,
        _speakable("assistant", after) if after or not calls else "",
        marked(user, _triggered(user, calls), marks),
        asks=any(words_of(use.name)[:1] in (["get"], ["find"], ["search"], ["check"], ["list"]) for use in calls),
        channel="speech" if asked else "prompt",
        meanwhile=_speakable("assistant", before[:1]) if before else "",
        annotated=any(map(any, marks)),
    )


def _use(call: _Call, result: _Message | None, tools: dict[str, Tool], chained: bool) -> ToolUse:
    name = call.function.name
    if name not in tools:
        raise ValueError(
            f"it calls {name[:64]!r}, which is not among {'the built-in' if tools is built_in() else 'its'} tools"
        )
    required = tools[name].parameters.get("required", [])
    arguments = {key: v for key, v in (call.function.arguments or {}).items() if v is not None or key in required}
    try:
        replace(tools[name], function=None).run(arguments)
    except ValueError as error:
        raise ValueError(f"the call to {name}: {str(error)[:200]}") from None
    try:
        output = from_json(result.text) if result else NO_RESULT
    except ValueError:
        output = result and result.text
    ok = not (isinstance(output, dict) and output.get("error"))
    return ToolUse(plan_for(name), name, arguments, ok, output, chained=chained)


def _speakable(role: str, texts: list[str]) -> str:
    reader = Speakable()
    text = reader.push("\n".join(texts)) + reader.end()
    if not any(map(str.isalpha, spoken_text(text))):
        raise ValueError(f"a message of the {role} has nothing that can be spoken")
    return text


def _triggered(text: str, calls: list[ToolUse]) -> list[ToolUse]:
    """A request ends at the first clause break after all its spoken values, if the next one's words follow."""
    written, done = text.split(), 0
    words = [set(map(stem, words_of(word))) for word in written]
    breaks = [i for i in range(1, len(words)) if written[i].lower() in JOINS or written[i - 1][-1] in ".?!;"]
    for index, (use, following) in enumerate(pairwise(calls)):
        values = _values(use) & set().union(*words[done:])
        for count in (count for count in breaks if count > done and not following.chained):
            said, rest = set().union(*words[done:count]), set().union(*words[count:])
            if values <= said and said & _cues(use) and rest & _cues(following):
                calls[index], done = replace(use, after_words=count), count
                break
        else:
            break
    return calls


def _values(use: ToolUse) -> set[str]:
    return {stem(word) for value in use.arguments.values() for word in words_of(str(value))}


def _cues(use: ToolUse) -> set[str]:
    return _values(use) | set(map(stem, words_of(use.name)))
