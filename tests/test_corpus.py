"""Shards, and chats made into them. A voice of tones stands in for Piper, except where processes are compared."""

import json
import zipfile
import zlib
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from chat_servers import Scripted
from hypothesis import given
from hypothesis import strategies as st

from bothways import compiled
from bothways.audio import write_wav
from bothways.corpus import jobs, shards, voices
from bothways.corpus.chats import script_of
from bothways.corpus.jobs import Options
from bothways.corpus.pipeline import build
from bothways.corpus.records import adapter
from bothways.corpus.sample import ASSISTANT, USER, Sample, Speakers
from bothways.corpus.shards import Corpus, write_shards
from bothways.corpus.sources import open_corpus
from bothways.corpus.studio import Studio
from bothways.dialogue import Action, Dialogue, Reply, Word
from bothways.show import files

EXAMPLES = [
    json.loads(line) for line in (Path(__file__).parents[1] / "examples/greenhouse.jsonl").read_text().splitlines()
]
TWO_CALLS = EXAMPLES[3]


def tones(voice, text):
    words = [Word(word, 0.25 * index, 0.25 * (index + 1)) for index, word in enumerate(text.split())]
    pitches = np.repeat([150 + zlib.crc32(word.text.encode()) % 400 for word in words], 6000)
    return voices.Utterance(np.float32(0.2 * np.sin(np.cumsum(pitches) * 2 * np.pi / 24_000)), words)


@pytest.fixture
def spoken(monkeypatch, tmp_path):
    """The texts that have been synthesised."""
    texts = []
    monkeypatch.setenv(compiled.CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setattr(voices, "spoken", lambda voice, text: texts.append(text) or tones(voice, text))
    monkeypatch.setattr(voices, "require", lambda voice: None)
    monkeypatch.setattr(jobs, "SHARD_SAMPLES", 2)
    jobs._studio.cache_clear()
    yield texts
    jobs._studio.cache_clear()


def chats(folder, *records):
    (path := folder / "chats.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def chat(*messages, **more):
    roles = zip(cycle(["user", "assistant"]), messages)
    return {"messages": [m if isinstance(m, dict) else {"role": role, "content": m} for role, m in roles], **more}


def calling(name, arguments, **more):
    return {
        "role": "assistant",
        "tool_calls": [{"id": "a", "function": {"name": name, "arguments": arguments}, **more}],
    }


def calls(dialogue):
    return [action for action in dialogue.actions if action.arguments is not None]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.shard")}


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"), (Sample(str(n), Dialogue(n)) for n in range(75)), size=2)


def test_a_sample_comes_back_from_a_shard_as_it_went_in(tmp_path):
    dialogue = Dialogue(1.5, assistant=[Reply([Word("né", 0.2, 1)], 0.1)], actions=[Action(1, "f", {"a": [1]}, "go")])
    audio = np.float32(np.random.default_rng(0).integers(-32768, 32768, (24_001, 2)) / 32768)
    (sample,) = corpus = write_shards(tmp_path, [Sample("one", dialogue, audio, Speakers("a", "b"))])
    assert (sample.name, sample.dialogue, sample.speakers) == ("one", dialogue, Speakers("a", "b"))
    assert np.array_equal(sample.audio, audio) and corpus.has_audio and next(corpus.samples(audio=False)).audio is None


@given(st.none() | st.integers(0, 99), st.integers(1, 7), st.integers(0, 80))
def test_processes_share_a_pass_evenly_and_can_resume_it(numbered, seed, parts, skip):
    def names(**options):
        return [int(sample.name) for sample in numbered.samples(seed=seed, **options)]

    whole = names()
    assert sorted(whole) == list(range(75)) and (whole == sorted(whole)) == (seed is None)
    assert names(part=skip % parts, parts=parts, skip=skip // parts) == whole[skip::parts]


def test_a_damaged_or_newer_shard_is_refused_and_a_failed_one_never_appears(tmp_path):
    write_shards(tmp_path, [Sample("a", Dialogue(1), np.full((16_000, 2), 0.1, np.float32))])
    content = (path := tmp_path / "000000.shard").read_bytes()
    at = content.index(b"fLaC") + 60
    for damaged in (content[:-30], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"000000\.shard: .*damaged"):
            list(Corpus([path]))
    with zipfile.ZipFile(path, "w") as shard:
        shard.writestr("shard.json", '{"format": 2}')
    with pytest.raises(ValueError, match="format 2"):
        Corpus([path])
    with pytest.raises(ValueError, match="two columns"):
        shards.write_shard(tmp_path / "new.shard", [Sample("mono", Dialogue(1), np.zeros(9, np.float32))])
    assert list(tmp_path.iterdir()) == [path]


def test_sound_lies_under_the_words_and_each_text_is_synthesised_once(spoken):
    script, studio = script_of("", EXAMPLES[18]), Studio(["a"], roughness=0)
    samples = [studio.sample(script, seed) for seed in range(30)]
    assert spoken.count(script.exchanges[0].user) == spoken.count(script.exchanges[0].reply) == 1
    assert any(reply.stop for sample in samples for reply in sample.dialogue.assistant)
    assert any(action.name == "backchannel" for sample in samples for action in sample.dialogue.actions)
    for sample in samples:
        for channel, turns in ((ASSISTANT, sample.dialogue.assistant), (USER, sample.dialogue.user)):
            sound = sample.audio[:, channel].copy()
            for turn in turns:
                assert sound[round(turn.start * 16_000) :][:1600].any()
            for turn in turns:
                sound[round(turn.start * 16_000) : round(turn.end * 16_000) + 2] = 0
            assert not sound.any()


def test_a_punctual_assistant_starts_within_a_block_of_when_it_is_due(spoken):
    studio = Studio(["a"], punctual=True, keep=False)
    for seed, example in enumerate(EXAMPLES):
        for reply in studio.sample(script_of("", example), seed).dialogue.assistant:
            assert -1e-3 < reply.start - reply.due < 0.161 and (reply.stop is None or reply.stop_due is not None)


def test_a_chat_keeps_its_instructions_greeting_calls_and_results():
    rules, hello = {"role": "system", "content": "Be brief."}, {"role": "assistant", "content": "**Hello!** 🌱"}
    asked = {"role": "user", "content": [{"type": "text", "text": "Water the driest bed."}]}
    first = calling("get_soil", '{"bed": "herbs"}') | {"content": "One moment."}
    dry, failed = ({"role": "tool", "tool_call_id": "a", "content": text} for text in ("dry", '{"error": "no water"}'))
    second, sorry = calling("water_bed", {"bed": "herbs", "minutes": None}), {"role": "assistant", "content": "Sorry."}
    script = script_of(
        "", chat(rules, hello, asked, first, dry, second, failed, sorry, "Bye.", tools=TWO_CALLS["tools"])
    )
    greeting, turn = script.exchanges
    assert (script.instructions, greeting.channel, greeting.reply) == ("Be brief.", "prompt", "Hello!")
    assert (turn.user, turn.acknowledgement, turn.reply) == ("Water the driest bed.", "One moment.", "Sorry.")
    assert [(use.plan, use.arguments, use.ok, use.output, use.chained) for use in turn.calls] == [
        ("get soil", {"bed": "herbs"}, True, "dry", False),
        ("water bed", {"bed": "herbs"}, False, {"error": "no water"}, True),
    ]
    assert [signature.split("(")[0] for signature in script.tools] == ["water_bed", "get_soil", "set_vent"]


def test_the_first_of_two_requests_is_triggered_where_its_clause_ends():
    assert [use.after_words for use in script_of("", TWO_CALLS).exchanges[0].calls] == [3, None]


@pytest.mark.parametrize("answered", [True, False])
def test_a_call_comes_after_its_trigger_and_is_reported_only_after_its_result(spoken, answered):
    asked, call = (
        "Open the vent because it is far too hot in here today",
        calling("set_vent", {"state": "open"}, trigger="the vent"),
    )
    rest = [{"role": "tool", "content": "{}"}, {"role": "assistant", "content": "It is open."}] * answered
    script, early = script_of("", chat(asked, call, *rest, tools=TWO_CALLS["tools"])), 0
    for seed in range(12):
        dialogue = Studio(["a"], roughness=0).sample(script, seed).dialogue
        words = {word.text: word for speech in dialogue.user for word in speech.words}
        (made,), reports = calls(dialogue), [reply for reply in dialogue.assistant if reply.words[0].text == "It"]
        assert len(reports) == len(dialogue.notes) == answered and made.t > words["Open"].end
        assert all(report.start >= dialogue.notes[0].t - 1e-3 for report in reports)
        early += made.t < words["today"].end
    assert early > 5


def test_every_bad_chat_is_named_with_its_reason_and_the_rest_are_used(spoken, tmp_path, caplog):
    bad = {
        "never answers": chat("Hello?"),
        "not among the built-in tools": chat("Go.", calling("launch", "{}")),
        "'basil' is not one of": chat("Go.", calling("get_soil", {"bed": "basil"}), tools=TWO_CALLS["tools"]),
        "arguments": chat("Go.", calling("get_soil", "{bed"), tools=TWO_CALLS["tools"]),
        "nothing that can be spoken": chat("🙂", "Hello."),
        "too long": chat("Talk.", "word " * 1200),
        "answers no call": chat("Hi.", {"role": "tool", "content": "1"}),
        "not a JSON object": [],
    }
    corpus = open_corpus(chats(tmp_path, *bad.values(), chat("Hi.", "Hello.")))
    assert len(corpus) == Options().takes and len(caplog.messages) == len(bad)
    for number, (reason, message) in enumerate(zip(bad, caplog.messages, strict=True), 1):
        assert f"chats.jsonl, line {number}: " in message and reason in message


def test_a_byte_order_mark_crlf_and_blank_lines_change_no_dialogue(spoken, tmp_path):
    path = chats(tmp_path, *EXAMPLES[:2])
    clean = [sample.dialogue for sample in open_corpus(path)]
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert [sample.dialogue for sample in open_corpus(path)] == clean


def test_a_run_resumes_to_the_same_bytes_and_refuses_other_settings(spoken, tmp_path):
    source, out, options = chats(tmp_path, *EXAMPLES[:3]), tmp_path / "out", Options(takes=2)
    build(source, out, options)
    whole = contents(out)
    (out / "000001.shard").unlink()
    with pytest.raises(ValueError, match="unfinished"):
        open_corpus(out)
    jobs._studio.cache_clear()
    spoken.clear()
    build(source, out, options)
    assert contents(out) == whole and len(open_corpus(out)) == 6
    assert "The vent is open." in spoken and "The herbs are dry." not in spoken
    with pytest.raises(ValueError, match=r"changed: seed\)"):
        build(source, out, Options(takes=2, seed=1))
    with pytest.raises(ValueError, match="not empty"):
        build(source, tmp_path, options)
    scene = files.read(out, 5)
    assert scene.dialogue == open_corpus(out)[5].dialogue and scene.user.any() and scene.assistant.any()


def test_a_back_end_writes_plans_once_and_its_bad_answers_are_named(spoken, tmp_path):
    marks = [{"plan": "shut the roof", "trigger": "the vent"}, {"plan": "soak the lettuce", "trigger": "lettuce."}]
    invented = [{"plan": "water them", "trigger": "words nobody said"}]
    source = chats(tmp_path, TWO_CALLS, EXAMPLES[0])
    with Scripted(["```json\n", json.dumps({"calls": marks})], 500, [json.dumps({"calls": invented})]) as server:
        options = Options(takes=2, backend=server.url)
        with pytest.raises(OSError, match="error 500"):
            build(source, tmp_path / "out", options)
        corpus = build(source, tmp_path / "out", options)
        assert build(source, tmp_path / "again", options).fingerprint == corpus.fingerprint and len(server.bodies) == 3
    assert json.loads(server.bodies[0]["messages"][1]["content"])["user"] == "Close the vent and water the lettuce."
    assert [call.plan for call in calls(corpus[0].dialogue)] == ["shut the roof", "soak the lettuce"]
    assert [call.plan for call in calls(corpus[2].dialogue)] == ["water bed"]
    (remark,) = corpus.remarks()
    assert "line 2" in remark and "not among the user's words" in remark


def test_timed_dialogues_open_with_their_sound_or_without(spoken, tmp_path):
    dialogue = Dialogue(1, assistant=[Reply([Word("Hi.", 0.2, 0.6)], 0.1)])
    record = adapter(Dialogue).dump_python(dialogue)
    (folder := tmp_path / "old").mkdir()
    write_wav(folder / "a.wav", [np.full((16_000, 2), [0.25, -0.5], np.float32)], 2, 16_000)
    chats(folder, record | {"audio": "a.wav"}, record).rename(folder / "dialogues.jsonl")
    voiced, silent = open_corpus(folder)
    assert voiced.dialogue == silent.dialogue == dialogue and silent.audio is None
    assert voiced.audio.shape == (16_000, 2) and (voiced.audio == [0.25, -0.5]).all()


def test_two_processes_make_the_same_bytes_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "SHARD_SAMPLES", 1)
    source = chats(tmp_path, chat("At 7 pm - okay?", "Yes."), chat("Hi.", "Hello."))
    options = Options(takes=1, voices=[Options().assistant_voice])
    alone = build(source, tmp_path / "one", options)
    build(source, tmp_path / "two", options, workers=2)
    assert len(alone) == 2 and contents(tmp_path / "one") == contents(tmp_path / "two")
