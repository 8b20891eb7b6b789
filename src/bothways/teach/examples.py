"""Example sentences, and the calls that they ask for."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from bothways.ears.whisper import plain
from bothways.tools.grounding import Grounding
from bothways.tools.mentions import Form, Strength
from bothways.tools.requests import Request, find, first_request
from bothways.tools.shortlist import Shortlist
from bothways.tools.tool import Tool
from bothways.tools.words import stems

if TYPE_CHECKING:
    from bothways.tools.backend import Backend

MAX_FILE_BYTES = 2_000_000
LONGEST_EXAMPLE = 40
"""Words."""
BACKEND_S = 90
"""How long a back end is asked for labels."""
PROMPT = "Call the one tool that the user asks for, with only the arguments that they said. If none fits, call none."


@dataclass
class Example:
    text: str
    name: str
    arguments: dict[str, Any]
    places: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Which of its words say an argument, where another value could stand instead."""


class _Unclear(Exception):
    """Why a sentence cannot be labelled."""


def read_sentences(path: Path) -> dict[int, str]:
    """By line number, as the ear would give them. Blank lines, comments and repeats are left out."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path}: larger than {MAX_FILE_BYTES} bytes")
    data = path.read_bytes()
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}, line {data[: error.start].count(10) + 1}: not UTF-8 text") from None
    first: dict[str, int] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if (words := plain(line)) and not line.lstrip().startswith("#"):
            first.setdefault(words, number)
    if not first:
        raise ValueError(f"{path}: no sentences, which are expected one a line")
    return {number: words for words, number in first.items()}


def label(
    tools: Sequence[Tool], sentences: dict[int, str], backend: "Backend | None" = None
) -> tuple[list[Example], dict[int, str]]:
    """The examples, and why each other line was skipped. A `backend` labels those that the schemas cannot."""
    grounding, shortlist = Grounding(tools), Shortlist(tools)
    examples, skipped, unclear = {}, {}, {}
    for number, text in sentences.items():
        if len(text.split()) > LONGEST_EXAMPLE:
            skipped[number] = f"it is longer than {LONGEST_EXAMPLE} words"
            continue
        forms = [grounding.form(tool.name) for tool in shortlist.matching(text) or tools[: len(tools) == 1]]
        try:
            examples[number], loose = _matched(forms, text)
            unclear[number] = loose
        except _Unclear as reason:
            skipped[number], unclear[number] = str(reason), LONGEST_EXAMPLE
    began = time.monotonic()
    asked = sorted((number for number in unclear if unclear[number]), key=lambda number: -unclear[number])
    for number in tqdm(asked, "labels") if backend else ():
        if backend is None or time.monotonic() - began > BACKEND_S:
            break
        text = sentences[number]
        offered = tools if len(tools) <= 20 else shortlist.matching(text)
        answer = backend.complete([{"role": "system", "content": PROMPT}, {"role": "user", "content": text}], offered)
        if len(answer.requests) == 1 and not answer.refused:
            (call,) = answer.requests
            examples[number] = _placed(grounding.form(call.name), text, call.arguments)
            skipped.pop(number, None)
        elif number in skipped:
            skipped[number] += f", and the back end made {len(answer.requests) or 'no'} valid calls"
    return [examples[number] for number in sorted(examples)], skipped


def _matched(forms: Sequence[Form], text: str) -> tuple[Example, int]:
    """The example, and how many of its words are unexplained. The tool that explains the most is taken."""
    words, names = text.split(), [form.tool.name for form in forms]
    if not forms:
        raise _Unclear("it has no word of any tool")
    unexplained = [first_request(form, words).unexplained for form in forms]
    form = forms[min(range(len(forms)), key=lambda index: len(unexplained[index]))]
    request = first_request(form, words, names)
    if (request.start, request.end) != (0, len(words)):
        raise _Unclear("it holds more than one request")
    arguments = _values(form, request)
    texts = [name for name, argument in form.arguments.items() if argument.kind in ("text", "other")]
    required = form.tool.parameters.get("required", [])
    loose = request.unexplained
    if texts and loose:
        is_one_run = loose[-1] - loose[0] < len(loose)
        if len(texts) > 1 or form.arguments[texts[0]].kind == "other" or texts[0] not in required or not is_one_run:
            raise _Unclear(f"only a back end can tell which words are {' or '.join(texts)}")
        value = " ".join(words[loose[0] : loose[-1] + 1])
        arguments[texts[0]] = [value] if form.arguments[texts[0]].many else value
    if missing := [name for name in required if name not in arguments]:
        raise _Unclear(f"it has no value for {missing[0]}, which {form.tool.name} requires")
    if not (arguments or stems(text) & form.described):
        raise _Unclear("it has no word of any tool")
    return _placed(form, text, arguments), len(loose)


def _values(form: Form, request: Request) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for mention in sorted((m for m in request.mentions if m.strength and not m.withdrawn), key=lambda m: -m.strength):
        (name, values), *others = mention.options.items()
        argument, said = form.arguments[name], " ".join(request.words[mention.start : mention.end])
        if mention.strength is Strength.AMBIGUOUS and (name in arguments or not argument.required):
            continue
        if mention.strength is Strength.LIKELY and argument.kind != "number":
            continue
        if others or (len(values) > 1 and argument.kind != "number"):
            raise _Unclear(f"{said!r} could be more than one value")
        if argument.many:
            arguments.setdefault(name, []).append(values[0])
        elif arguments.setdefault(name, values[0]) != values[0]:
            raise _Unclear(f"it has two values for {name}")
    return arguments


def _placed(form: Form, text: str, arguments: dict[str, Any]) -> Example:
    """With its arguments in the schema's order, which is the grammar's."""
    words, order = text.split(), [*form.tool.parameters.get("properties", {}), *arguments]
    example = Example(text, form.tool.name, {key: arguments[key] for key in order if arguments.get(key) is not None})
    mentions = [mention for mention in form.mentions(words) if mention.strength]
    if any(mention.withdrawn for mention in mentions):
        return example
    for name, value in example.arguments.items():
        if not (argument := form.arguments.get(name)) or argument.many or argument.kind in ("switch", "other"):
            continue
        place = find(words, str(value)) if argument.kind != "enum" else None
        if argument.kind == "text" and place:
            example.arguments[name] = value.lower()
        elif argument.kind == "enum":
            place = next(((m.start, m.end) for m in mentions if value in m.options.get(name, ())), None)
        if place and all(place[1] <= start or end <= place[0] for start, end in example.places.values()):
            example.places[name] = place
    return example
