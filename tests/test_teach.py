import json
import random
from types import SimpleNamespace

import pytest
from conftest import run
from jsonschema import Draft202012Validator

import bothways
from bothways.card import DEFAULT_MODEL
from bothways.compiled import CACHE_VARIABLE, cache_folder
from bothways.teach import course
from bothways.teach.course import Course
from bothways.teach.curriculum import Curriculum
from bothways.teach.examples import label, read_sentences
from bothways.teach.requests import Requests
from bothways.tools.backend import Completion, Request
from bothways.tools.tool import parse_tools
from bothways.train.loop import Budget

TEA = {
    "tea": {"enum": ["green tea", "iced green tea", "chai"]},
    "size": {"enum": ["small", "twelve_ounce"]},
    "cups": {"type": "integer", "minimum": 1, "maximum": 6},
    "extras": {"type": "array", "items": {"enum": ["lemon", "mint"]}},
    "lid": {"type": "boolean"},
}
ENTRIES = [
    {"name": "order_tea", "parameters": {"properties": TEA, "required": ["tea"]}},
    {
        "name": "page",
        "confirm": True,
        "parameters": {"properties": {"guest": {"type": "string"}}, "required": ["guest"]},
    },
    {
        "name": "reserve",
        "parameters": {"properties": {"day": {"type": "string", "format": "date"}}, "required": ["day"]},
    },
]
TOOLS = parse_tools(ENTRIES)
SENTENCES = {
    1: "i'd like a 12 oz iced green tea",
    2: "2 cups of chai with mint and lemon without a lid",
    3: "page olivia please",
    4: "order something small",
    5: "reserve it for tomorrow",
    6: "how tall is a giraffe",
    7: "a chai or a green tea",
    8: "a chai and also a small green tea",
}


def test_sentences_are_read_as_people_save_them(tmp_path):
    file = tmp_path / "examples.txt"
    for encoding in ("utf-8-sig", "utf-16"):
        file.write_bytes("# Teas\r\nA chai, please!\r\n\r\na chai please\r\nTwo.".encode(encoding))
        assert read_sentences(file) == {2: "a chai please", 5: "two"}
    for content, problem in ((b"tea\ncaf\xe9", "line 2: not UTF-8"), (b"\n \n", "no sentences")):
        file.write_bytes(content)
        with pytest.raises(ValueError, match=problem):
            read_sentences(file)


def test_examples_are_labelled_or_skipped_with_a_reason():
    examples, skipped = label(TOOLS, SENTENCES)
    assert [(example.name, example.arguments) for example in examples] == [
        ("order_tea", {"tea": "iced green tea", "size": "twelve_ounce"}),
        ("order_tea", {"tea": "chai", "cups": 2, "extras": ["mint", "lemon"], "lid": False}),
        ("page", {"guest": "olivia"}),
    ]
    reasons = {
        4: "no value for tea",
        5: "only a back end",
        6: "no word of any tool",
        7: "two values",
        8: "more than one",
    }
    assert skipped.keys() == reasons.keys()
    assert all(reason in skipped[line] for line, reason in reasons.items())


def test_a_back_end_labels_what_the_schemas_cannot():
    asked = []

    def complete(messages, tools):
        asked.append(text := messages[-1]["content"])
        return Completion("", [Request("1", "reserve", {"day": "2027-01-02"})] * ("tomorrow" in text), [])

    examples, skipped = label(TOOLS, SENTENCES, SimpleNamespace(complete=complete))
    assert SENTENCES[1] not in asked
    assert examples[-1].arguments == {"day": "2027-01-02"}
    assert 5 not in skipped
    assert "the back end made no valid calls" in skipped[6]
    assert [len(Requests(TOOLS, given).tools) for given in ([], examples)] == [2, 3]


def test_recombined_examples_say_what_their_labels_do():
    requests, rng = Requests(TOOLS, label(TOOLS, SENTENCES)[0] * 9), random.Random(0)
    made = {request.text: request for request in (requests.request(TOOLS[0], rng) for _ in range(200))}
    recombined = [request for text, request in made.items() if "cups of" in text or text.startswith("i'd like a")]
    assert len(recombined) > 15
    for request in recombined:
        assert label(TOOLS, {1: request.text})[0][0].arguments == request.arguments


def test_the_curriculum_has_valid_calls_refusals_and_everything_else():
    curriculum, rng = Curriculum(TOOLS, label(TOOLS, SENTENCES)[0]), random.Random(0)
    scripts = [curriculum.script(rng) for _ in range(300)]
    ours = [e for script in scripts if TOOLS[0].signature in script.tools for e in script.exchanges]
    for use in (use for exchange in ours for use in exchange.calls):
        Draft202012Validator(next(t for t in TOOLS if t.name == use.name).parameters).validate(use.arguments)
    assert {"Done.", "Are you sure?", "Sorry, I can't do that.", "What tea should I use?"} <= {e.reply for e in ours}
    assert any(not script.tools for script in scripts)


def test_a_killed_run_resumes_and_no_other_folder_is_written(tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    def teach(tools, out):
        Course(tools, SENTENCES, DEFAULT_MODEL, out, told.append).run(Budget(1, 1), 2)

    told, measured = [], []
    monkeypatch.setattr(Course, "_accuracy", lambda _, folder, plan: measured.append(folder) or "some")
    monkeypatch.setattr(course.backbone, "train", killed)
    with pytest.raises(KeyboardInterrupt):
        teach(TOOLS, tmp_path)
    with pytest.raises(ValueError, match="other tools"):
        teach(TOOLS[:1], tmp_path)
    monkeypatch.setattr(course.backbone, "train", lambda *given: given[5].write_bytes(b"adapter"))
    teach(TOOLS, tmp_path)
    assert "Resuming." in told
    assert measured == [DEFAULT_MODEL, tmp_path]
    for folder in (tmp_path, DEFAULT_MODEL):
        with pytest.raises(ValueError, match="not empty"):
            teach(TOOLS, folder)


def test_a_taught_folder_offers_its_tools(tmp_path, monkeypatch):
    # The new adapter's graph is large, so it is kept out of the real cache.
    (cache := tmp_path / "cache").mkdir()
    for path in (path for path in cache_folder().iterdir() if path.suffix != ".lock"):
        (cache / path.name).symlink_to(path)
    monkeypatch.setenv(CACHE_VARIABLE, str(cache))
    (tmp_path / "tools.json").write_text(json.dumps(ENTRIES))
    (tmp_path / "examples.txt").write_text("\n".join(SENTENCES.values()))
    options = "--out", "taught", "--examples", "examples.txt", "--steps", 1, "--cases", 1
    done = run("teach", "tools.json", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for line in ("Labelled 3 of 8", "Skipped line 6", "Not taught: reserve", "Before: ", "After:  "):
        assert line in done.stdout
    adapters = ((folder / "backbone.safetensors").read_bytes() for folder in (tmp_path / "taught", DEFAULT_MODEL))
    assert len(set(adapters)) == 2
    model = bothways.load(tmp_path / "taught")
    assert model.tools == TOOLS
    assert model.call().home is None


def test_long_signatures_leave_room_for_the_request():
    menu = {f"part_{n}": {"enum": [f"{color} sauce" for color in ("red", "green", "brown", "white")]} for n in range(6)}
    tools = parse_tools([{"name": f"mix_{n}", "parameters": {"properties": menu}} for n in range(6)])
    curriculum, rng = Curriculum(tools, []), random.Random(0)
    for script in (curriculum.script(rng) for _ in range(60)):
        called = {use.name for exchange in script.exchanges for use in exchange.calls if use.name.startswith("mix_")}
        if called:
            assert {signature.split("(")[0] for signature in script.tools} == called
