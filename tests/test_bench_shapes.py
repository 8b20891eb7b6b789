"""`bench speed --shape`, on shapes far smaller than any that it offers."""

import json
import random
from functools import partial

import pytest
import torch
from typer.testing import CliRunner

from bothways.bases import ModelError
from bothways.bench import shapes, shapes_plain
from bothways.bench.shapes_scripts import CONTEXT, LIMIT, BayLing, Sla
from bothways.cli import app

SMALL_SLA = partial(Sla, 16, text_tokens=5000, speech_tokens=500)


class Recorder:
    def __init__(self) -> None:
        self.spans: list[tuple[int, int]] = []

    def run(self, start, inputs, picks):
        assert all(start <= pick.position < start + len(inputs) for pick in picks)
        self.spans.append((start, start + len(inputs)))


def play(scripts, seed: int, blocks: int, busiest: bool):
    """The caller, and each block's passes and whether it spoke."""
    caller, passes, spoke = scripts.caller(random.Random(seed), blocks, busiest), [], []
    for _ in range(blocks):
        caller.script.began, caller.script.real = None, Recorder()
        spoke.append(bool(caller.step()))
        passes.append(len(spans := caller.script.real.spans))
        assert spans[0][0] == CONTEXT
        assert max(end for _, end in spans) <= LIMIT
    return caller, passes, spoke


@pytest.mark.parametrize("busiest", [False, True])
@pytest.mark.parametrize(("make", "blocks"), [(BayLing, 100), (SMALL_SLA, 500)])
def test_the_real_layouts_decode_exactly_the_script(make, blocks, busiest):
    scripts = make()
    for seed in range(3):
        caller, _, spoke = play(scripts, seed, blocks, busiest)
        tokens = [item if isinstance(item, int) else b"" for item in caller.script.stream.history]
        assert tokens == caller.script.items
        assert all(spoke) if busiest else 0.35 < sum(spoke) / blocks < 0.75


def test_guesses_are_right_only_where_a_conversation_repeats_itself():
    assert set(play(BayLing(), 0, 30, busiest=True)[1]) == {15}
    assert min(play(BayLing(), 0, 100, busiest=False)[1]) == 10
    caller, passes, _ = play(SMALL_SLA(), 0, 100, busiest=True)
    assert {len(block) for block in caller.plain} == {15}
    assert passes[0] == 15
    assert sum(passes) / len(passes) > 11


@pytest.mark.parametrize(
    ("scripts", "family", "tokens", "sound"), [(BayLing, "glm", 168_960, "tiny"), (SMALL_SLA, "qwen2", 5600, None)]
)
def test_the_command_reports_every_stage(tmp_path, monkeypatch, scripts, family, tokens, sound):
    shape = shapes.Shape(partial(shapes._config, family, tokens, 1, 16, 16, 2, 1), scripts, "cpu", 2, sound)
    monkeypatch.setitem(shapes.SHAPES, "bayling-tiny", shape)
    monkeypatch.setattr(shapes, "PLAIN_BLOCKS", 1)
    monkeypatch.setattr(shapes_plain, "_sample", lambda logits, among: int(logits.argmax()))
    options = ["--shape", "bayling-tiny", "--minutes", "0.02", "--calls", "2", "--json", str(tmp_path / "speed.json")]
    assert CliRunner().invoke(app, ["bench", "speed", *options], catch_exceptions=False).exit_code == 0
    figures = json.loads((tmp_path / "speed.json").read_text())
    one = figures["one_call"]
    assert figures["speedup"] == one["plain_ms"] / one["mean_ms"]
    held = [name for name, trial in figures["backbone_alone"].items() if trial["p99_ms"] <= figures["block_ms"]]
    assert held == [f"{figures['real_time_calls']}_calls"] * bool(figures["real_time_calls"])
    stages = figures["one_call_with_sound" if sound else "one_call"]["stage_ms"]
    assert set(stages) == {"backbone", "host", *(["speech_tokenizer", "flow", "vocoder"] if sound else [])}
    assert min(stages.values()) > 0


@pytest.mark.parametrize(("name", "parameters"), [("bayling-9b", 9_542_557_696), ("sla-7b", 7_663_326_720)])
def test_the_large_shapes_have_their_published_sizes_and_need_a_gpu(monkeypatch, name, parameters):
    with torch.device("meta"):
        assert shapes.AutoModelForCausalLM.from_config(shapes.SHAPES[name].config()).num_parameters() == parameters
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ModelError, match="no NVIDIA GPU"):
        shapes.measure(name, 1)
