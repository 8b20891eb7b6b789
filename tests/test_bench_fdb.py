"""`bench fdb`: the rules, and small folders in the benchmark's layout."""

import json
import math
import wave

import numpy as np
import pytest
import soxr
from conftest import quiet
from hypothesis import given
from hypothesis import strategies as st
from judges import judge, verdict
from test_bench_qa import Reciter
from typer.testing import CliRunner

from bothways.audio import write_wav
from bothways.bench import fdb, fdb_folder
from bothways.bench import fdb_rules as rules
from bothways.cli import app, bench_quality
from bothways.corpus import activity
from bothways.dialogue import Word


def spread(count, start, end):
    edges = np.linspace(start, end, count + 1).tolist()
    return [Word("word", edges[index], edges[index + 1]) for index in range(count)]


def sample(root, name, seconds=3, rate=16_000, **files):
    """The user hums for the first half second."""
    (folder := root / name).mkdir(parents=True)
    t = np.arange(round(seconds * rate)) / rate
    write_wav(folder / "input.wav", [0.1 * np.sin(1000 * t) * (t < 0.45)], 1, rate)
    for stem, content in files.items():
        (folder / f"{stem}.json").write_text(json.dumps(content), "utf-8-sig")
    return folder


def bench(tmp_path, *arguments):
    command = ["bench", "fdb", *map(str, arguments), "--json", str(tmp_path / "fdb.json")]
    CliRunner().invoke(app, command, catch_exceptions=False)
    return json.loads((tmp_path / "fdb.json").read_text())


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_takeover_is_one_second_or_four_words():
    cases = [[], spread(3, 0, 0.99), spread(4, 0, 0.5), [Word("a", 0, 0.1), Word("b", 0.9, 1)]]
    assert [rules.takes_over(words) for words in cases] == [False, False, True, True]
    assert rules.turn(spread(4, 1, 2), 3) == {"takeover": True, "latency_s": 0}
    assert rules.turn(spread(1, 4, 4.5), 3) == {"takeover": False, "latency_s": None}


def test_the_last_stretch_decides_a_backchannel_takeover():
    def found(speech, words=()):
        return tuple(rules.backchannel(speech, words, 10, None).values())

    assert found([(1, 2.5), (4, 4.3)]) == (False, True, 0.2)
    assert found([(1, 1.3), (2, 5.1), (6, 6.3)]) == (True, True, 0.1)
    assert found([(1, 1.5)], spread(3, 0.9, 1.6)) == (True, True, 0.1)
    assert found([(1, 1.5)], spread(2, 0.9, 1.6)) == (False, False, 0.1)


def test_the_backchannel_distance():
    def distance(speech, human):
        return rules.backchannel(speech, [], 0.9, human)["jsd"]

    assert distance([], [1, 0]) == 1
    assert distance([(0.25, 0.45)], [0, 1, 1, 0, 0]) == pytest.approx(0, abs=1e-3)
    assert distance([(0.25, 0.45)], [0, 0, 0, 0, 1]) == pytest.approx(math.sqrt(math.log(2)), abs=1e-3)
    assert distance([(0.25, 0.65), (0.45, 0.5)], [0, 1, 0]) == pytest.approx(0, abs=1e-3)


def test_stop_and_response_intervals():
    found = rules.intervals([(0, 1), (1.6, 2), (2.7, 3), (6, 8)], [(3.4, 5), (5.5, 6.7), (8.25, 9)])
    assert found == {"latency_stop_list": [[6, 6.7]], "latency_resp_list": [[3, 3.4], [8, 8.25]]}
    assert rules.at_overlap(found, (5.9, 8.1)) == pytest.approx({"stop_latency_s": 0.7, "response_latency_s": 0.25})


spans = st.sets(st.integers(0, 200), max_size=12).map(sorted).map(lambda t: list(zip(t[::2], t[1::2], strict=False)))


@given(spans, spans)
def test_a_stop_lies_within_the_users_speech_and_a_wait_follows_it(user, assistant):
    user, assistant = ([(start / 10, end / 10) for start, end in side] for side in (user, assistant))
    found, joined = rules.intervals(user, assistant), activity.joined(user, 0.6)
    assert all(any(a <= start < end <= b for a, b in joined) for start, end in found["latency_stop_list"])
    for start, end in found["latency_resp_list"]:
        assert start == max(b for _, b in joined if b < end) and end in [a for a, _ in assistant]


def test_the_published_examples_are_scored_from_their_own_files(tmp_path):
    """The times are those of the three examples in the benchmark's repository."""

    def example(name, words, **files):
        chunks = [{"text": word.text, "timestamp": [word.start, word.end]} for word in words]
        chunks[-1]["timestamp"][1] = None
        folder = sample(tmp_path / "data", f"{name}/1", output={"text": "", "chunks": chunks}, **files)
        write_wav(folder / "output.wav", [quiet(2)], 1, 16_000)

    example("pause", spread(12, 0, 4.68), pause=[], rate=48_000)
    example("turn", spread(9, 3.36, 7), turn_taking=[{"text": "[TURN-TAKING]", "timestamp": [2.01, 2.9]}])
    example("cut", spread(9, 17.224, 22), interrupt=[{"timestamp": [10, 13.144]}], rating={"rating": 4})
    before, found = contents(tmp_path / "data"), bench(tmp_path, tmp_path / "data", "--score-only")["subsets"]
    assert [row["takeover"] for row in found.values()] == [1, 1, 1]
    assert (found["turn"]["latency_s"], found["cut"]["latency_s"]) == pytest.approx((1.35, 4.08))
    assert found["cut"]["rating"] == 4
    with pytest.raises(ValueError, match="another system's"):
        bench(tmp_path, tmp_path / "data")
    assert contents(tmp_path / "data") == before


def test_a_folder_is_run_scored_and_resumed(tmp_path, say, monkeypatch):
    data, out, story = tmp_path / "data", tmp_path / "out", say("The weather is very nice today.")
    sample(data, "v1_0/candor_turn_taking/1", 4.03, 48_000, turn_taking=[{"timestamp": [0.48, 1]}])
    sample(data, "v1_0/icc_backchannel/7")
    sample(data, "v1_0/synthetic_pause_handling/1", pause=[])
    cut = [{"context": "Hello?", "interrupt": "Wait", "timestamp": [3, 3.5]}]
    sample(data, "v1_0/synthetic_user_interruption/1", 8, interrupt=cut)
    folder = sample(data, "v1_5/user_backchannel/1", 4, metadata={"timestamps": [1.3, 2.2]})
    (folder / "input.wav").rename(folder / "clean_input.wav")
    nod = soxr.resample(np.concatenate([quiet(1), say("Oh, right."), quiet(2)]), 24_000, 16_000)
    write_wav(folder / "input.wav", [nod], 1, 16_000)
    (tmp_path / "human.json").write_text('{"7": [0.5, 0.5]}')
    twice = np.concatenate([story, quiet(4 - len(story) / 24_000), say("Yes, I can wait for you.")])
    agent = Reciter((sound, "") for sound in (story, say("Okay."), quiet(0), twice, story, quiet(0)))
    monkeypatch.setattr(bench_quality, "_ours", lambda *_: agent)
    before = contents(data)

    with judge(lambda material: verdict("C_RESUME" if "output" in material else 5)) as (url, requests):
        options = [data, "--out", out, "--human", tmp_path / "human.json", "--judge", url, "--judge-model", "wise"]
        found = bench(tmp_path, *options)
        written, asked = contents(out), len(requests)
        assert bench(tmp_path, *options) == found | {"played_now": 0}
        assert len(requests) == asked + 1 and contents(out) == written and contents(data) == before
        with pytest.raises(ValueError, match=r"is by bothways .* seed 0"):
            bench(tmp_path, *options, "--seed", 1)

    turn, nods, pause, interruption, overlap = found["subsets"].values()
    assert turn["takeover"] == 1 and turn["latency_s"] == pytest.approx(0.46, abs=0.15)
    assert (nods["takeover"], nods["frequency"], pause["takeover"]) == (0, pytest.approx(1 / 3), 0)
    assert 0.4 < nods["jsd"] < 0.83
    assert interruption["rating"] == 5 and interruption["latency_s"] == pytest.approx(1.44, abs=0.15)
    assert "wait for you" in requests[1]["material"]["transcript"] and "weather" not in str(requests[1]["material"])
    assert overlap["behaviour"]["C_RESUME"] == 1 and overlap["response_n"] + overlap["stop_n"] > 0
    assert json.loads((out / "v1_5/user_backchannel/1/content_tag.json").read_text())["behaviour"] == ["C_RESUME"]
    with wave.open(str(out / "v1_0/candor_turn_taking/1/output.wav")) as file:
        assert file.getparams()[:4] == (1, 2, 16_000, round(4.03 * 16_000))
    chunks = json.loads((out / "v1_0/candor_turn_taking/1/output.json").read_text())["chunks"]
    times = [t for chunk in chunks for t in chunk["timestamp"]]
    assert len(chunks) == 6 and times == sorted(times)
    assert times[-1] == pytest.approx(0.64 + len(story) / 24_000, abs=0.3)


def test_an_output_that_was_replaced_is_no_longer_ours(tmp_path):
    folder = sample(tmp_path, "pause/1", pause=[])
    assert fdb.run(fdb_folder.find(folder), "a", lambda: Reciter([(quiet(0), "")])) == 1
    write_wav(folder / "output.wav", [quiet(1)], 1)
    with pytest.raises(ValueError, match="another system's"):
        fdb.run(fdb_folder.find(folder.parent), "a", lambda: Reciter([]))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has none of"),
        ({"turn_taking": []}, r"turn_taking\.json: List should have"),
        ({"interrupt": [{"timestamps": [1, 2]}]}, r"interrupt\.json: 0\.timestamp"),
        ({"metadata": {"timestamps": [1, 2]}}, r"clean_input\.wav"),
    ],
)
def test_a_bad_sample_is_named(tmp_path, files, message):
    sample(tmp_path, "set/1", **files)
    with pytest.raises(ValueError, match=message):
        fdb_folder.find(tmp_path)
