"""Own recordings: transcripts, word times, turns, and the files that are left out."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bothways import compiled
from bothways.audio import write_wav
from bothways.corpus import recordings, turns, voices
from bothways.corpus.aligner import Spelling, fit, timed
from bothways.corpus.sources import open_corpus
from bothways.corpus.studio import default_layout
from bothways.dialogue import Word

ASKED, ANSWERED = "What is the weather like today?", "It is 20 degrees in the garden."


def talk(start, text):
    return [
        Word(word, round(start + 0.3 * i, 2), round(start + 0.3 * (i + 1), 2)) for i, word in enumerate(text.split())
    ]


def labels(dialogue):
    return [action.name for action in dialogue.actions]


def texts(turns):
    return [" ".join(word.text for word in turn.words) for turn in turns if turn.words]


@pytest.fixture(scope="module")
def call():
    """Stereo at 24 kHz, and the words of each channel."""
    sound, words = np.random.default_rng(0).normal(0, 3e-4, (24_000 * 7, 2)).astype(np.float32), []
    for side, (voice, text, t) in enumerate([(voices.PIPER[1], ANSWERED, 3), (voices.PIPER[0], ASKED, 0.5)]):
        said = voices.kept(voice, text)
        sound[voices.samples(t) :, side][: len(said.sound)] += said.sound
        words.append(said.words_from(t))
    return sound + 0.03 * sound[:, ::-1], words


@pytest.fixture
def folder(call, tmp_path, monkeypatch):
    monkeypatch.setenv(compiled.CACHE_VARIABLE, str(tmp_path / "cache"))
    (folder := tmp_path / "calls").mkdir()
    return folder


def moshi(words, shift=0):
    sides = zip(words, ("SPEAKER_MAIN", "OTHER"), strict=False)
    return json.dumps(
        {"alignments": [[w.text, [w.start + shift, w.end + shift], s] for side, s in sides for w in side]}
    )


def test_overlaps_become_backchannels_and_interruptions():
    user = talk(0, "tell me a story") + talk(3, "mm-hmm") + talk(6, "wait make it shorter")
    found = turns.dialogue(12, user, talk(1.8, "word " * 17) + talk(8, "the end"), noises=[(3, 3.3), (10, 10.2)])
    story, short = found.assistant
    assert labels(found) == ["response", "backchannel", "interrupt", "response"]
    assert (story.due, story.stop_due, story.stop, short.due, short.stop) == pytest.approx((1.32, 6.3, 6.9, 7.32, None))
    assert [len(speech.words) for speech in found.user] == [4, 1, 4, 0]


def test_a_hesitation_and_the_assistants_own_nod_do_not_end_a_turn():
    found = turns.dialogue(
        9, talk(0, "I would like") + talk(2, "some tea"), talk(1.2, "right") + talk(3, "Here it is.")
    )
    assert (texts(found.user), texts(found.assistant)) == (["I would like some tea"], ["Here it is."])


def test_a_known_start_parts_an_acknowledgement_from_the_report_after_it():
    user, assistant = talk(0, "lights on"), talk(0.8, "Okay.") + talk(1.4, "They are on.")
    assert texts(turns.dialogue(3, user, assistant, starts=[0.8, 1.28]).assistant) == ["Okay.", "They are on."]


def test_a_start_in_the_middle_of_a_turn_is_never_due():
    found = turns.dialogue(9, talk(0, "one two three four five six seven eight nine"), talk(1, "that is a"))
    assert found.assistant[0].due is None and labels(found) == ["response", "interrupt"]


phrases = st.lists(st.tuples(st.floats(0, 25), st.sampled_from(["yeah", "no stop", "a b c d e f g h i"])), max_size=14)


@given(phrases, phrases)
def test_any_two_channels_are_cut_into_samples_that_keep_every_user_word(theirs, ours):
    sides = [[], []]
    for words, said in zip(sides, (theirs, ours), strict=True):
        for gap, text in said:
            words += talk((words[-1].end if words else 0) + gap, text)
    seconds = max([0, *(word.end for words in sides for word in words)]) + 1
    parts = [part for _, part in turns.pieces(turns.dialogue(seconds, *sides))]
    assert " ".join(text for part in parts for text in texts(part.user)).split() == [word.text for word in sides[0]]
    assert sum(part.seconds for part in parts) == pytest.approx(seconds)
    for part in parts:
        assert all(0 <= turn.start < turn.end <= part.seconds for turn in [*part.user, *part.assistant])
        blocks = default_layout().blocks(part)
        assert len(default_layout().dialogue(blocks).assistant) == len(part.assistant)


def test_words_are_timed_by_a_spelling_with_mistakes_and_gaps():
    heard = Spelling("ITS TWENY  SUNNY", [*np.arange(10) * 0.05 + 1.04, 1.6, *np.arange(5) * 0.05 + 3.04])
    words = timed("It's 20, - sunny.", heard, [(1, 1.6), (3, 3.4)])
    assert (words[0].start, words[0].end, words[-1].start, words[-1].end) == pytest.approx((1, 1.2, 3, 3.4))
    assert [word.text for word in words] == ["It's", "20,", "-", "sunny."]
    assert fit("It's 20, sunny.", heard) > 0.8 > recordings.LEAST_FIT > fit("Order a large pizza.", heard)


def test_what_a_transcript_lacks_is_heard_aligned_and_kept(call, folder, monkeypatch):
    sound, words = call
    for name in ("bare.WAV", "moshi.wav", "reply.wav", "text.wav"):
        write_wav(folder / name, [sound], 2)
    (folder / "moshi.json").write_text(moshi(words[:1]))
    (folder / "text.txt").write_bytes(
        f"System: Be brief.\r\n\r\nUser: {ASKED}\r\nASSISTANT:\r\n{ANSWERED}".encode("utf-16")
    )
    events = [
        {"t": 2.4, "type": "heard", "text": "misheard"},
        {"t": 2.4, "type": "plan", "text": "look outside"},
        {"t": 2.6, "type": "call", "id": "1", "name": "sky", "arguments": {"day": "today"}},
        {"t": 2.9, "type": "result", "id": "1", "ok": True, "output": {"degrees": 20}},
        {"t": 3, "type": "said", "text": ANSWERED},
    ]
    (folder / "reply.jsonl").write_text("\n".join(map(json.dumps, events)))
    found = {sample.name: sample.dialogue for sample in open_corpus(folder)}
    assert list(found) == ["bare.WAV", "moshi.wav", "reply.wav", "text.wav"]
    for dialogue in found.values():
        for (turn,), true in zip((dialogue.assistant, [s for s in dialogue.user if s.words]), words, strict=True):
            assert [word.text.strip("?.") for word in turn.words] == [word.text.strip("?.") for word in true]
            assert [word.start for word in turn.words] == pytest.approx([word.start for word in true], abs=0.15)
            assert turn.end == pytest.approx(true[-1].end, abs=0.15)
    assert found["text.wav"].notes[0].text == "Be brief."
    assert (labels(found["reply.wav"]), found["reply.wav"].tools) == (["sky", "response"], ["sky(day)"])
    assert (found["reply.wav"].actions[0].plan, found["reply.wav"].notes[0].text) == ("look outside", "degrees: 20")

    monkeypatch.setattr(recordings, "_listener", None)
    monkeypatch.setattr(recordings, "shared_aligner", None)
    (manifest := folder.parent / "set.jsonl").write_text(json.dumps({"path": "calls/moshi.wav", "duration": 7}))
    assert [sample.dialogue for sample in open_corpus(manifest)] == [found["moshi.wav"]]


def test_every_bad_recording_is_named_with_its_reason(call, folder, monkeypatch, caplog):
    sound, words = call
    monkeypatch.setattr(recordings, "LONGEST_RECORDING_S", 10)
    bad = {
        "1.wav: mono": sound[:, :1],
        "2.wav: the right (user) channel is silent": sound * [1, 0],
        "3.wav: both channels hold the same sound": sound[:, [0, 0]],
        "4.wav: too long": np.tile(sound, (2, 1)),
        "5.wav: not an audio file": sound,
        "6.json: the transcript does not fit the left": sound,
        "7.txt: the transcript does not fit the left": sound,
        "8.txt, line 2: it must begin with": sound,
    }
    for number, audio in enumerate([*bad.values(), sound], 1):
        write_wav(folder / f"{number}.wav", [audio], audio.shape[1])
    (folder / "5.wav").write_text("no sound here")
    (folder / "6.json").write_text(moshi(words[::-1]))
    (folder / "7.txt").write_text(f"assistant: {ASKED}\nuser: {ANSWERED}")
    (folder / "8.txt").write_text(f"user: {ASKED}\nSpeaker 2: {ANSWERED}")
    (folder / "9.json").write_text(moshi(words))
    assert [sample.name for sample in open_corpus(folder)] == ["9.wav"]
    for reason, message in zip(bad, caplog.messages, strict=True):
        assert reason in message


def test_flite_speaks_with_timed_words():
    said = voices.spoken("flite-slt", "Set it to 21 degrees, please.")
    assert [word.text for word in said.words] == ["Set", "it", "to", "21", "degrees,", "please."]
    lengths = [word.end - word.start for word in said.words]
    assert min(lengths) > 0.03 and lengths[3] > 2 * lengths[2] and said.start == 0
