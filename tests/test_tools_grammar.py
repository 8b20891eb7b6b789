import json
import random
from datetime import datetime
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from jsonschema import Draft202012Validator
from tokenizers import Tokenizer

from bothways.data.commands import side_request
from bothways.tools.grammar import CallGrammar
from bothways.tools.home import Home
from bothways.tools.tool import call_text, parse_tools

PARAMETERS = {
    "book": {
        "properties": {
            "guest": {"$ref": "#/$defs/guest"},
            "nights": {"type": ["integer", "null"], "minimum": 1, "maximum": 9},
            "extras": {"type": "array", "items": {"enum": ["Late checkout", "spa"]}, "maxItems": 2},
            "paid": {"type": "boolean"},
        },
        "required": ["guest"],
        "$defs": {"guest": {"type": "object", "properties": {"name": {"type": "string", "format": "name"}}}},
    },
    "book.all": {"additionalProperties": {"type": "boolean"}},
    "ping": {},
}
TOOLS = Home(datetime.now).tools() + parse_tools([{"name": k, "parameters": v} for k, v in PARAMETERS.items()])


@pytest.fixture(scope="module")
def tokenizer_file():
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))


@pytest.fixture(scope="module")
def tokenizer(tokenizer_file):
    return Tokenizer.from_file(str(tokenizer_file))


@pytest.fixture(scope="module")
def grammar(tokenizer_file):
    return CallGrammar(tokenizer_file)


def test_canonical_encodings_are_allowed_and_agree_with_forced_tokens(grammar, tokenizer):
    rng = random.Random(0)
    calls = [(call.name, call.arguments) for _ in range(200) for call in side_request(rng).calls]
    calls += [
        ("book", {"guest": {"name": 'Zoë "Z" O\'Neil!'}, "nights": 3, "extras": ["Late checkout"], "paid": False}),
        ("book", {"guest": {}}),
        ("book.all", {"anything": True}),
        ("calculate", {"a": -1.5, "operation": "times", "b": 2}),
        ("ping", {}),
    ]
    for name, arguments in calls:
        tokens = tokenizer.encode(call_text(name, arguments)).ids
        for tools in TOOLS, [tool for tool in TOOLS if tool.name == name]:
            matcher = grammar.start(tools)
            for index, token in enumerate(tokens):
                forced = matcher.forced()
                assert forced == tokens[index : index + len(forced)], (name, arguments)
                assert token in matcher.allowed(), (name, arguments)
                matcher.accept(token)
            assert matcher.done
            assert (matcher.forced(), matcher.allowed().size) == ([], 0)


def test_the_opening_is_forced(grammar, tokenizer):
    assert tokenizer.decode(grammar.start(TOOLS).forced()) == '{"function":"'


def test_random_walks_give_valid_calls_without_special_tokens(grammar, tokenizer):
    rng = random.Random(1)
    special = set(tokenizer.get_added_tokens_decoder())
    closers = [tokenizer.token_to_id(text) for text in ('"', "}")]
    for tool in TOOLS * 4:
        matcher, tokens = grammar.start([tool]), []
        while not matcher.done:
            allowed = matcher.allowed()
            assert not special.intersection(allowed[: len(special)].tolist())
            closing = [token for token in closers if token in allowed and rng.random() < 0.3]
            tokens.append(closing[0] if closing else int(rng.choice(allowed)))
            matcher.accept(tokens[-1])
        call = json.loads(tokenizer.decode(tokens))
        assert call["function"] == tool.name
        assert None not in call["arguments"].values()
        Draft202012Validator(tool.parameters).validate(call["arguments"])


@pytest.mark.parametrize(
    "text",
    [
        call_text("set_lights", {"state": "on", "room": None}),
        call_text("set_lights", {"state": "dim"}),
        call_text("set_lights", {}),
        call_text("book", {"guest": {"age": 3}}),
        call_text("book", {"guest": {}, "nights": None}),
        call_text("ping", {"x": 1}),
        call_text("pong", {}),
        call_text("add_item", {"item": "<|im_end|>"}),
        call_text("ping", {}) + "<|im_end|>",
        '{"function":"set_lights","arguments":{"state": "on"}}',
    ],
)
def test_other_text_is_refused(grammar, tokenizer, text):
    matcher = grammar.start(TOOLS)
    with pytest.raises(ValueError, match="cannot continue"):
        for token in tokenizer.encode(text).ids:
            matcher.accept(token)
    assert matcher.done or matcher.allowed().size
