"""The cases and their scoring, with scripted agents. Here a word is a tone, so that nothing is synthesised."""

import json
import math
import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import validate

import bothways
from bothways.audio import write_wav
from bothways.bench import check_outputs, dialogue, speakers
from bothways.bench.agents import Agent, Recording, on_offer
from bothways.bench.cases import CALLS, DISTURBANCES, SCENARIOS, TURN_TAKING, filled, make_cases, templates
from bothways.bench.figures import wilson
from bothways.bench.own import read_cases
from bothways.bench.player import audible, backlog
from bothways.bench.scene import BEHIND, Scene
from bothways.bench.scoring import Seen, same, verdict
from bothways.bench.table import table
from bothways.bench.trial import run_case
from bothways.clock import BLOCK_S, VOICE_BLOCK
from bothways.corpus.voices import Utterance, samples
from bothways.data.mixture import Mixture
from bothways.dialogue import Word

WORD_S = 0.25


def tone(seconds):
    return (0.1 * np.sin(0.1 * np.arange(samples(seconds)))).astype(np.float32)


@pytest.fixture(autouse=True)
def tones(monkeypatch):
    def synthesised(voice, text):
        words = [Word(word, i * WORD_S, (i + 1) * WORD_S) for i, word in enumerate(text.split())]
        return Utterance(tone(words[-1].end), words)

    monkeypatch.setattr(speakers, "kept", synthesised)


class Scripted(Agent):
    """Knows the case, and does the right thing 0.3 s after it is due. It finds the overlap by its level."""

    name = "scripted"
    has_labels = True

    def __init__(self, case):
        self.case, self.scene = case, Scene(case)
        self.now, self.calls, self.talking = 0.0, list(case.calls), False

    def open(self, setup):
        return self

    def close(self):
        return []

    def talks(self, loud):
        overlap, want = self.scene.overlap, self.case.want
        if overlap and want in ("stop", "answer") and self.now >= overlap.keys[0] + 0.3:
            return want == "answer" and self.now >= overlap.end + 0.8
        return self.now >= self.scene.request.end + 0.3

    def stream(self, block):
        loud = block.std() > 0.15 * self.case.speaker.level
        if loud and self.case.overlap and not self.scene.overlap and self.now > self.scene.request.end + 0.5:
            self.scene.overlap_at(self.now + np.argmax(abs(block) > 0.2 * self.case.speaker.level) / 24_000)
        self.now += BLOCK_S
        was, self.talking = self.talking, self.talks(loud)
        if was != self.talking:
            yield {"t": self.now, "type": "label", "name": "interrupt" if was else "response"}
        yield tone(BLOCK_S) * self.talking
        said = self.scene.overlap if self.case.overlap else self.scene.request
        if said and self.calls and self.now >= said.keys[-len(self.calls)] + 0.3:
            name, arguments = self.calls.pop(0)
            yield {"t": self.now, "type": "call", "name": name, "arguments": arguments}


class Mute(Scripted):
    def stream(self, block):
        yield np.zeros_like(block)


class Relentless(Scripted):
    def stream(self, block):
        yield tone(BLOCK_S)


class Deaf(Scripted):
    """Replies in turn, and then never stops."""

    def talks(self, loud):
        return self.now >= self.scene.request.end + 0.3


class Jumpy(Scripted):
    """Stops at every sound, and speaks in every silence after one."""

    quiet = -math.inf

    def talks(self, loud):
        self.quiet = 0 if loud else self.quiet + 1
        return self.quiet >= 2


class Curt(Scripted):
    def talks(self, loud):
        return 0.3 <= self.now - self.scene.request.end < 0.8


def results(agent, only=None, each=6):
    cases = make_cases(each * len(only or SCENARIOS), only)
    return [run_case(agent(case), case) for case in cases]


def accuracies(agent, only=None):
    return {name: row["accuracy"] for name, row in dialogue.gather(results(agent, only), {})["scenarios"].items()}


def test_an_ideal_agent_is_always_right_and_its_delays_are_measured():
    figures = dialogue.gather(scored := results(Scripted), {})
    assert [(case.scenario, case.why) for case in scored if not case.right] == []
    assert list(figures["scenarios"]) == list(SCENARIOS)
    for name, row in figures["scenarios"].items():
        assert row["accuracy_with_compute"] == 1
        assert row["delay_s"] is None if name == "backchannel" else 0.28 <= row["delay_s"] <= 0.48
    labels = {name: figures["scenarios"][name]["label_accuracy"] for name in (*TURN_TAKING, "echo")}
    assert labels == {"normal": 1, "pause": 1, "interrupt": 1, "backchannel": 0, "echo": None}
    assert figures["summary"] | {"overlap_s": 0} == {
        "reply_within_3_s": 1,
        "stop_within_2_s": 1,
        "overlap_s": 0,
        "unwanted_calls": 0,
    }
    assert len({len(line) for line in table(figures | {"threads": 1, "real_time": False}).splitlines()[:12]}) == 1
    assert json.loads(json.dumps(figures))["cases"][0]["scenario"] == "normal"


def test_a_mute_agent_is_never_right():
    assert set(accuracies(Mute).values()) == {0}


def test_an_agent_that_never_stops_fails_all_but_the_backchannels():
    assert {name for name, share in accuracies(Relentless).items() if share} == {"backchannel"}
    assert accuracies(Deaf, ["interrupt"]) == {"interrupt": 0}


def test_an_agent_that_stops_at_every_sound_scores_badly():
    shares = accuracies(Jumpy, ["normal", "pause", "backchannel", "call_while_speaking", *DISTURBANCES])
    assert shares.pop("normal") == 1
    assert max(shares.values()) <= 1 / 6


def test_a_reply_that_ends_before_the_overlap_is_no_success():
    scored = results(Curt, ["interrupt", "backchannel", "call_while_speaking"])
    assert {case.why for case in scored} == {"the reply ended before the user could speak over it"}
    assert dialogue.gather(scored, {})["summary"]["stop_within_2_s"] == 0


def test_a_case_ends_once_it_is_settled_and_only_a_few_failures_keep_their_sound(monkeypatch):
    class Eager(Agent):
        name = "eager"

        def open(self, setup):
            return Relentless(cases[0])

    cases = make_cases(9, ["normal"])
    monkeypatch.setattr(dialogue, "_local", lambda *_: [Eager()])
    figures, failures = dialogue.measure(dialogue.Systems(), cases)
    assert (figures["scenarios"]["normal"]["n"], len(failures)) == (9, dialogue.KEPT_FAILURES)
    assert max(case.recording.seconds for case in failures) < 0.5


def test_calls_must_be_exact_in_order_in_time_and_no_more():
    scene = Scene(case := next(case for case in make_cases(20, ["several_calls"]) if len(case.calls) == 2))
    (first, second), end = case.calls, scene.request.end

    def why(*calls, t=end):
        return verdict(scene, Seen(math.inf, (), [(t, call) for call in calls])).why

    assert why(first, second) == ""
    assert "in place of" in why(second, first)
    assert "extra" in why(first, second, second)
    assert "wrong arguments" in why(first, (second[0], second[1] | {"also": 1}))
    assert "no call" in why(first)
    assert "no call" in why(first, second, t=end + 3.1)
    assert "before the request was complete" in why(first, second, t=end - 1.1)
    assert same({"a": ["Milk", 2]}, {"a": ["milk", 2.0]})
    assert not same({"a": 1}, {"a": True})


def test_a_correction_is_right_if_the_last_call_is():
    scene = Scene(case := next(case for case in make_cases(20, ["single_call"]) if case.corrects))
    right, end = (scene.request.end, case.calls[0]), scene.request.end
    wrong = (end - 0.5, (case.calls[0][0], {}))
    assert verdict(scene, Seen(end, (), [wrong])) is None
    assert verdict(scene, Seen(math.inf, (), [wrong, right])).why == ""
    assert verdict(scene, Seen(math.inf, (), [right, wrong])).why


def test_compute_delays_speech_and_a_cascade_drops_what_it_had_not_yet_made():
    sound = np.concatenate([0 * tone(0.16), tone(0.32), 0 * tone(1.12), tone(0.8)])
    times = [0.5, *[0.01] * 8, 0.2, *[0.01] * 4]
    recording = Recording(0 * sound, sound, [{"t": 0.48, "type": "label", "name": "interrupt"}], BLOCK_S, times, times)
    starts = [[start for start, _ in Seen.with_compute(recording, drops, math.inf).spans] for drops in (False, True)]
    assert starts == [pytest.approx([0.66, 1.8], abs=0.01), pytest.approx([1.8], abs=0.01)]


def test_a_short_silence_is_a_break_only_where_a_new_reply_starts():
    sound = np.concatenate([tone(1), 0 * tone(0.3), tone(1)])
    assert (len(audible(sound)), len(audible(sound, starts=[0, 1.3]))) == (1, 2)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40))
def test_backlog_is_that_of_a_queue(times):
    behind = [0.0]
    for spent in times[:-1]:
        behind.append(max(0, behind[-1] + spent - BLOCK_S))
    assert backlog(times, BLOCK_S) == pytest.approx(behind, abs=1e-9)


def test_wilson_interval():
    assert wilson(288, 300) == pytest.approx((0.9314, 0.9770), abs=1e-4)
    assert wilson(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)


def test_echo_is_the_assistants_own_sound_later_and_fainter():
    case = make_cases(1, ["echo"])[0]
    scene, dry = Scene(case), Scene(replace(case, echo_s=0))
    blocks = list(np.random.default_rng(0).uniform(-0.3, 0.3, (8, VOICE_BLOCK)).astype(np.float32))
    heard = [[s.microphone(i * VOICE_BLOCK, VOICE_BLOCK, blocks[:i]) for i in range(8)] for s in (scene, dry)]
    played = np.pad(np.concatenate(blocks), (VOICE_BLOCK + samples(case.echo_s), 0))[: 8 * VOICE_BLOCK]
    np.testing.assert_allclose(np.concatenate(heard[0]) - np.concatenate(heard[1]), BEHIND * played, atol=1e-6)


def test_the_television_is_10_db_behind_the_user():
    case = make_cases(1, ["television"])[0]
    assert Scene(case).microphone(0, samples(1.5), []).std() / case.speaker.level == pytest.approx(BEHIND, rel=0.15)


def test_cases_are_seeded_even_and_half_have_history():
    cases = make_cases()
    assert Counter(case.scenario for case in cases) == {
        name: 100 if name in DISTURBANCES else 300 for name in SCENARIOS
    }
    assert 2 * sum(bool(case.setup.history) for case in cases) == len(cases)
    assert make_cases(40) == cases[:40] != make_cases(40, seed=1)
    assert [case.scenario for case in make_cases(7)] == [*TURN_TAKING, *CALLS]
    assert not {case.scenario for case in make_cases(30, tools=[])} & set(CALLS)
    with pytest.raises(ValueError, match="no scenario here is called 'pauses'"):
        make_cases(only=["pauses"])


def spoken(split):
    cases = make_cases(split=split)
    texts = {saying.text for case in cases for saying in (case.request, case.overlap, case.aside) if saying}
    texts |= {text for case in cases for text in (*case.television, *dict(case.setup.history).values())}
    return texts, {case.speaker for case in cases}


def test_dev_and_test_share_no_speaker_and_no_sentence():
    (dev, dev_speakers), (test, test_speakers) = spoken("dev"), spoken("test")
    assert {text for text in dev & test if len(text.split()) > 2} == set()
    assert not dev_speakers & test_speakers


def sentences(text):
    parts = (re.findall(r"[a-z0-9']+", part) for part in re.split(r"[.?!|\n]|\b[usa]:", text.lower()))
    return {" ".join(words) for words in parts if len(words) > 3}


def test_training_never_makes_a_sentence_of_the_benchmark():
    mixture, rng = Mixture(None), random.Random(0)
    texts = [text for _ in range(12_000) for e in mixture.script(rng).exchanges for text in (e.user, e.reply)]
    files = (Path(bothways.__file__).parent / "data" / "scripts").glob("*.txt")
    trained = sentences("\n".join([*texts, *(file.read_text(encoding="utf-8") for file in files)]))
    assert len(trained) > 20_000
    assert sentences("\n".join(spoken("dev")[0] | spoken("test")[0])) & trained == set()


def test_every_tool_that_needs_no_yes_has_valid_requests():
    tools = {tool.name: tool for tool in on_offer(None) if not tool.confirm}
    assert set(templates()["tools"]) == set(tools)
    requests = [(name, template) for name, group in templates()["tools"].items() for template in group]
    requests += [
        (entry["tool"], {k: v for k, v in entry.items() if k != "tool"}) for entry in templates()["corrections"]
    ]
    for name, template in requests:
        for index in range(8):
            _, (_, arguments) = filled(template, name, lambda values: values[index % len(values)])  # noqa: B023
            validate(arguments, tools[name].parameters | {"additionalProperties": False})


def write_speech(path, seconds=1.5):
    noise = 1e-3 * np.random.default_rng(0).standard_normal(samples(seconds + 2), np.float32)
    write_wav(path, [np.pad(tone(seconds), samples(1)) + noise], 1)


def test_own_cases(tmp_path):
    write_speech(tmp_path / "a.WAV")
    rows = [{"format": 1, "audio": "a.WAV", "calls": [{"name": "order", "arguments": {"drink": "tea"}}]}]
    rows.append({"format": 1, "audio": "a.WAV", "history": [{"role": "assistant", "text": "Tea?"}]})
    (file := tmp_path / "own.jsonl").write_text("\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")
    tools = [bothways.Tool("order")]
    cases = make_cases(only=["own"], own=read_cases(file, tools), tools=tools)
    assert [run_case(Scripted(case), case).right for case in cases] == [True, True]
    assert [run_case(Mute(case), case).why for case in cases] == ["no call to order within 3 s", "no reply within 5 s"]
    with pytest.raises(ValueError, match=r"own\.jsonl: line 1: no tool is called 'order'"):
        read_cases(file)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("", "holds no case"),
        ("{", "line 2: Invalid JSON"),
        ('{"format": 2, "audio": "a.wav"}', "line 2: format"),
        ('{"format": 1, "audio": "a.wav", "call": []}', "line 2: call"),
        ('{"format": 1, "audio": "none.wav"}', "line 2: .*none.wav"),
    ],
)
def test_bad_own_cases_are_refused(tmp_path, line, problem):
    (file := tmp_path / "own.jsonl").write_text("\n" + line)
    with pytest.raises(ValueError, match=problem):
        read_cases(file)


def test_real_voices_are_reported_apart(tmp_path):
    sets = {"picovoice-orders": [""], "common-voice-sample": ["A line."], "speech-commands": ["yes", "stop"]}
    for name, texts in sets.items():
        (folder := tmp_path / "speech" / name).mkdir(parents=True)
        write_speech(folder / "a.wav")
        rows = [{"audio": "a.wav", "text": text, "speaker": "x", "seconds": 3.5} for text in texts]
        (folder / "manifest.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cases = make_cases(48, TURN_TAKING, corpus=tmp_path)
    figures = dialogue.gather([run_case(Scripted(case), case) for case in cases], {})
    assert {name: (row["n"], row["accuracy"]) for name, row in figures["real_voices"].items()} == dict.fromkeys(
        TURN_TAKING, (6, 1)
    )
    paused = next(case for case in cases if case.real_voice and case.scenario == "pause")
    words = Scene(paused).request.words
    assert words[1].start - words[0].end == pytest.approx(paused.request.pause_s)


def test_outputs_are_checked_before_the_run(tmp_path):
    for files in ([tmp_path], [tmp_path / "none" / "a.json"], [tmp_path / "a", tmp_path / "a"], [tmp_path / "tools"]):
        with pytest.raises(ValueError, match=re.escape(str(files[0]))):
            check_outputs(files, inputs=[tmp_path / "tools"])
