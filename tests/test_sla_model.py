"""DuplexSLA in its own form: the ear, a call, the three stages and the experiments, on tiny models."""

import functools
import json
import random
import shutil

import numpy as np
import pytest
import tiny
import torch
from conftest import of_type, quiet
from safetensors.numpy import load_file
from sla_parts import clip, following, in_a_row

import bothways
from bothways import bases, compiled
from bothways.audio import write_wav
from bothways.batching import together
from bothways.bench.sla import scoring, study, world
from bothways.card import Card, SlaCard, read_card
from bothways.clock import EAR_BLOCK, end_of
from bothways.corpus.sample import Sample
from bothways.corpus.shards import write_shards
from bothways.dialogue import Action, Dialogue, Reply, Speech
from bothways.ears.features import FeatureEar, levels
from bothways.engine.sla import SlaOrder
from bothways.layouts.channels import Channels
from bothways.layouts.form import Form
from bothways.layouts.sla import pronounce
from bothways.model import LinearModel
from bothways.tools.tool import Tool
from bothways.train import run
from bothways.train.recipe import read_recipe
from bothways.train.sla_clips import read_clips, write_clips
from bothways.train.sla_ear import Front
from bothways.train.sla_sources import documents, prepare_speech
from bothways.voices.piper import load_voice

TOKENIZER = bases.transformer(Card().backbone).folder() / "tokenizer.json"
LAMP = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
STORY = "Once upon a time a small fox lived beside a river and counted the boats."
SMALL_EAR = {"ear_width": 16, "ear_depth": 2}


def noise(blocks, seed=0):
    return np.random.default_rng(seed).normal(0, 0.05, blocks * EAR_BLOCK).astype(np.float32)


def said(*turns):
    return [Speech(words[0].start, words[-1].end, words) for words in (in_a_row(*turn) for turn in turns)]


@pytest.fixture(scope="module")
def front():
    torch.manual_seed(0)
    return Front(8, 16, 2).eval()


@pytest.fixture(scope="module")
def ear(front):
    return FeatureEar({name: value.numpy() for name, value in front.state_dict().items()})


@pytest.fixture(scope="module")
def base(tmp_path_factory, vocabulary):
    folder = tiny.language_model(tmp_path_factory.mktemp("base"), vocab_size=vocabulary.text_tokens, hidden_size=32)
    shutil.copyfile(TOKENIZER, folder / "tokenizer.json")
    return folder


def test_no_direction_drowns_the_others_in_the_ears_gradient():
    layer, scales = Front(8, 16, 1).layers[0].up, torch.logspace(0, -2, 16)
    layer(torch.eye(16)).backward(torch.eye(16, 64) * scales[:, None])
    assert torch.linalg.cond(layer.weight.grad) < 2 and 0.7 < layer.weight.grad.norm() / scales.norm() < 1.2


def test_the_ear_streams_what_training_computes_at_once(front, ear):
    """So it is causal, and neither in training nor in a batch of calls does one hear another."""
    sounds = [noise(9, 1), np.append(noise(2, 2), np.zeros(7 * EAR_BLOCK, np.float32))]

    def streamed(sound):
        hearing = ear.open()
        return [frame for block in sound.reshape(-1, EAR_BLOCK) for frame in hearing.hear(block)]

    whole = front([{"levels": torch.from_numpy(levels(sound))} for sound in sounds])[0].detach().numpy()
    batched = together(lambda sound=sound: streamed(sound) for sound in sounds)
    np.testing.assert_allclose(np.concatenate(batched), whole, atol=1e-4)
    assert np.array_equal(batched[1], streamed(sounds[1]))


@functools.cache
def shared_voice():
    return load_voice(Card().voice, compiled.session_options(1))


@functools.cache
def shared_order(words_ahead):
    return SlaOrder(TOKENIZER, SlaCard(form=Form(words_ahead=words_ahead)))


def open_call(ear, vocabulary, dialogue, words_ahead=3, tools=(), **options):
    order = shared_order(words_ahead)
    parts = following(vocabulary, order.channels.blocks(dialogue)), ear, order
    model = LinearModel(parts, order.card.context, [shared_voice()])
    return model.call(list(tools), result_blocks=2, **options)


@pytest.mark.parametrize("words_ahead", [0, 3])
def test_it_transcribes_calls_and_stops_while_it_speaks(ear, vocabulary, words_ahead):
    story = Reply(in_a_row(STORY, end_of(6)), end_of(6), end_of(24))
    actions = [Action(story.start, "response"), Action(2.1, "lamp", {"on": True}, "lamp on"), Action(4, "interrupt")]
    dialogue = Dialogue(6, said(("a story", 0.3), ("lamp on", 1.4), ("stop", 3.5)), [story], actions)
    call = open_call(ear, vocabulary, dialogue, words_ahead, [Tool("lamp", parameters=LAMP)])
    output = call.push(quiet(5))
    events = output.events + call.close()
    assert [event["text"] for event in of_type(events, "heard")] == ["a story", "lamp on", "stop"]
    assert [event["name"] for event in of_type(events, "label")] == ["response", "interrupt"]
    ((plan,), (made,), (result,)) = (of_type(events, kind) for kind in ("plan", "call", "result"))
    assert (plan["text"], made["name"], made["arguments"], result["ok"]) == ("lamp on", "lamp", {"on": True}, True)
    assert [event["status"] for event in of_type(events, "reply")] == ["started", "interrupted"]
    spoken = " ".join(event["text"] for event in of_type(events, "said"))
    assert STORY.startswith(spoken) and 4 < len(spoken.split()) < 14
    loud = np.abs(output.audio.reshape(-1, 3840)).max(1) > 0.01
    assert not loud[:6].any() and loud[round(plan["t"] / 0.16) : round(made["t"] / 0.16)].any() and not loud[25:].any()


def test_a_held_call_runs_only_after_a_yes_in_its_own_transcript(ear, vocabulary):
    def kinds(answer):
        question = Reply(in_a_row("Are you sure?", end_of(10), 0.5), end_of(10))
        calls = [Action(t, "lamp", {"on": True}, "lamp") for t in (0.7, 4.4)]
        dialogue = Dialogue(6, said(("lamp", 0.3), (answer, 4)), [question], calls)
        events = (
            open_call(ear, vocabulary, dialogue, tools=[Tool("lamp", parameters=LAMP, confirm=True)])
            .push(quiet(6))
            .events
        )
        assert [event["status"] for event in of_type(events, "reply")] == ["started", "done"]
        return [event["type"] for event in events if event["type"] in ("held", "call")]

    assert (kinds("yes"), kinds("no")) == (["held", "call"], ["held", "held"])


def test_what_does_not_fit_is_refused_and_the_call_goes_on(ear, vocabulary):
    call = open_call(ear, vocabulary, Dialogue(1), instructions="Be brief.")
    with pytest.raises(ValueError, match="at most 1024 fit"):
        call.update(tools=[Tool(f"tool_{n}", "It does one thing and does it well") for n in range(200)])
    with pytest.raises(ValueError, match="at most 256 fit"):
        call.inform("word " * 300)
    assert not call.push(quiet(0.64)).audio.any() and call.blocks == 4


@pytest.fixture
def speech(tmp_path):
    """A manifest as Windows saves it, with a silent clip and a missing one."""
    (folder := tmp_path / "speech").mkdir()
    write_wav(folder / "word.WAV", [np.pad(noise(2), (EAR_BLOCK, EAR_BLOCK))], 1, 16_000)
    write_wav(folder / "silent.wav", [quiet(0.01)], 1)
    rows = [{"audio": name, "text": "Yes!", "speaker": "a"} for name in ("word.WAV", "silent.wav", "missing.wav")]
    rows.append({"audio": "word.WAV", "text": "no", "speaker": "b", "split": "test"})
    (folder / "manifest.jsonl").write_bytes("\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig"))
    return folder


def test_speech_is_split_by_speaker_and_bad_clips_are_named(speech, tmp_path, caplog):
    ((kept,),) = map(read_clips, prepare_speech(speech, tmp_path / "clips"))
    assert [(word.text, word.start, round(word.end, 2)) for word in kept.words] == [("yes", 0.16, 0.48)]
    assert "silent.wav: it is silent" in caplog.text and "missing.wav" in caplog.text
    (speech / "manifest.jsonl").write_text('{"audio": "a.wav", "text": "a"}\n{"text": "b"}')
    with pytest.raises(ValueError, match=r"manifest\.jsonl, line 2: audio"):
        prepare_speech(speech, tmp_path / "clips")
    (text := tmp_path / "text.JSONL").write_text('{"text": "One."}\n\n{"text": "Two."}')
    assert list(documents(text)) == ["One.", "Two."]


def test_the_three_stages_write_models_that_run(base, speech, tmp_path):
    dialogue = Dialogue(2.5, said(("Hello there.", 0.2)), [Reply(in_a_row("Good day.", end_of(6)), end_of(6))])
    write_shards(data := tmp_path / "data", [Sample("one", dialogue, np.stack([noise(16)] * 2, 1))])
    (text := tmp_path / "text.txt").write_text("Some plain text.")
    options = SMALL_EAR | {"speech": [str(speech)], "text": [str(text)], "form": {"lean": True, "delay": 3}}
    first = read_recipe("sla-cpt").changed(backbone=str(base), steps=1, rank=2, row=128, options=options)
    with pytest.raises(ValueError, match="holds speech but no dialogues"):
        run.run(first, speech, tmp_path / "refused")
    with pytest.raises(ValueError, match="give --from"):
        run.run(read_recipe("sla-sft-interleaved").changed(backbone=str(base)), data, tmp_path / "refused")

    run.run(first, data, start := tmp_path / "cpt")
    for stage in ("sft", "dpo"):
        recipe = read_recipe(f"sla-{stage}-interleaved").changed(start=str(start), steps=1, rank=2, row=128)
        run.run(recipe, data, out := tmp_path / stage)
        ears = [load_file(folder / "front.safetensors")["leave.weight"] for folder in (start, out)]
        assert 0 < np.abs(ears[0] - ears[1]).max() < 0.01
        start = out
    assert read_card(start).form == Form(lean=True, delay=3)
    call = bothways.load(start, threads=1).call([])
    assert len(call.push(quiet(0.48)).audio) == 3 * 3840
    assert of_type(call.close(), "stats")[0]["blocks"] == 3


WORDS = ("left", "right", "on", "off", "up", "down", "go", "stop", "yes")


@pytest.mark.parametrize(("arm", "delay_s", "has_gap"), [("action", 0.6, False), ("text-1", 3.5, True)])
def test_a_perfect_model_gets_perfect_figures(vocabulary, arm, delay_s, has_gap):
    channels, rng = Channels(vocabulary, study.ARMS[arm][1]), random.Random(0)
    place = world.World([clip(word, "") for word in WORDS], {w: pronounce(w) for w in world.assistant_words()}, False)

    def played(case):
        blocks = channels.blocks(case.dialogue)
        ends = [n for n, b in enumerate(blocks) if channels.layout.action(Action(0, "x", {}))[-1] in b.text + b.actions]
        return case, scoring.Outcome(blocks, [(n, a) for n in ends for a in case.dialogue.actions if a.arguments])

    figures = scoring.conduct(channels, {name: [played(place.episode(name, rng))] for name in world.SCENARIOS})
    assert (figures["calls_right"], figures["stopped"], figures["talked_on"]) == (1, 1, 1)
    assert figures["call_delay_s"] == pytest.approx(delay_s, rel=0.3) and (figures["gap_s"] > 0.01) == has_gap

    clips = [clip("one rubout", "a"), clip("two three", "b")]
    outcomes = [scoring.Outcome(channels.blocks(c.dialogue, "user")) for c in (clips[0], clip("two tree", "b"))]
    heard = scoring.transcription(channels, clips, outcomes)
    assert (heard["word_errors"], heard["lag_s"]) == (0.25, pytest.approx(0.32))


def test_the_experiments_run_on_prepared_speech_and_resume(base, tmp_path):
    for side in ("train", "held-out"):
        (tmp_path / side).mkdir()
        for name in ("an4", "speech-commands"):
            write_clips(tmp_path / side / f"{name}.safetensors", [clip(w, "") for w in WORDS[: 9 if name > "b" else 1]])
    (tmp_path / "phones.json").write_text(json.dumps({w: pronounce(w) for w in (*WORDS, *world.assistant_words())}))
    options = "".join(f"{key} = {value}\n" for key, value in (SMALL_EAR | {"width": 32}).items())
    (recipe := tmp_path / "tiny.toml").write_text(
        f"extends = 'sla-study'\nbackbone = '{base}'\nrank = 2\nrow = 256\n[options]\nlayers = 1\n{options}"
    )
    (work := tmp_path / "work").mkdir()
    rows = study.Study(tmp_path, work, 1e-6, 1e-3, str(recipe)).rows("hearing")
    assert [(row["n"], row["word_errors"] > 0.5) for row in rows.values()] == [(1, True), (9, True), (10, True)]
    shutil.rmtree(work / "pretrained")
    assert study.Study(tmp_path, work, 1e-6, 1e-3, str(recipe)).rows("hearing") == rows
    with pytest.raises(ValueError, match="other settings"):
        study.Study(tmp_path, work, 1, 1e-3, str(recipe))
