"""Training throughput, beside a stock `transformers` Trainer with PEFT on the same examples."""

import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import peft
import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from bothways.backbone.architecture import read_config
from bothways.bench import Figures
from bothways.train import lora, packing, prepared
from bothways.train.language import open_language_model
from bothways.train.loop import adam, descend, device, precision
from bothways.train.method import Example, Tokens
from bothways.train.objective import Objective, longest
from bothways.train.prepared import Prepared
from bothways.train.recipe import Recipe
from bothways.train.run import base_of, open_trainee
from bothways.train.team import Team

RANK = 32
IGNORED = -100
USER_CODES, SPEECH_TOKENS, STATES = 2048, 45, 4
BLOCKS = (8, 40)
"""The range of an example's length, in blocks of 0.8 s."""


def measure(backbone: str, data: Path | None, row: int | None, steps: int | None, compiles: bool) -> Figures:
    """All take the same examples in as many steps. The first steps warm up, and padding is not counted."""
    on_gpu = torch.cuda.is_available()
    row = row or ((16384 if torch.cuda.mem_get_info()[0] > 70e9 else 4096) if on_gpu else 2048)
    steps, warm = steps or (20 if on_gpu else 5), 3 if on_gpu else 2
    recipe = Recipe(method="bench", backbone=backbone, steps=warm + steps, rank=RANK, row=row, compile=compiles)
    # cuDNN would plan afresh for each of the stock trainer's shapes.
    torch.backends.cuda.enable_cudnn_sdp(False)
    with tempfile.TemporaryDirectory() as scratch:
        examples = Prepared(data) if data else _blocks(Path(scratch, "blocks"), base_of(recipe))
        if examples.manifest.paired:
            raise ValueError(f"{data} holds pairs, which the stock trainer cannot take")
        taken = _taken(recipe, examples)
        stock = {
            name: _stock(recipe, examples.manifest.tokens, taken, warm, order, scratch)
            for name, order in (("stock", "sequential"), ("stock_grouped_by_length", "group_by_length"))
        }
        # Ours comes last, since it changes how the whole process allocates.
        ours = _ours(recipe, examples, warm)
    return {
        "backbone": backbone,
        "device": torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads",
        "precision": str(precision()).removeprefix("torch."),
        "positions_a_step": row,
        "positions_per_s": {"bothways": ours, **stock},
        "speedup": ours / stock["stock"],
        "speedup_over_grouped": ours / stock["stock_grouped_by_length"],
    }


def _blocks(folder: Path, base: Path) -> Prepared:
    """Random tokens in BayLing's 10:5:10 order, with no loss on the user's. Speed does not depend on what they say."""
    from tokenizers import Tokenizer

    text, rng = Tokenizer.from_file(str(base / "tokenizer.json")).get_vocab_size(), np.random.default_rng(0)
    speech, user, end = (text + np.cumsum([STATES, SPEECH_TOKENS, USER_CODES])).tolist()
    tokens = Tokens(text=text, added=[f"<{n}>" for n in range(text, end)], heads=[[(0, speech)], [(speech, user)]])

    def examples() -> Iterator[Example]:
        for blocks in rng.integers(BLOCKS[0], BLOCKS[1] + 1, 500):
            channel = np.tile(np.repeat([2, 0, 1], [10, 5, 10]), blocks)
            ids = rng.integers(np.array([0, speech, user])[channel], np.array([speech, user, end])[channel])
            yield Example(ids[:-1], ids[1:], channel[1:] < 2, channel[1:] % 2)

    return prepared.write(folder, tokens, examples())


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def _taken(recipe: Recipe, examples: Prepared) -> list[dict[str, torch.Tensor]]:
    """The examples that ours trains on, as the stock trainer takes them."""
    config, taken = SimpleNamespace(**read_config(base_of(recipe))), []
    rows = packing.rows(examples.units(longest(config, recipe), recipe.seed), recipe.row)
    for unit in (unit for row in islice(rows, recipe.steps) for unit in row):
        columns, features = unit.shard.read(unit.indices[0])
        if features:
            raise ValueError(f"{examples.folder} holds features, which the stock trainer cannot take")
        labels = np.insert(np.where(columns["weights"] > 0, columns["targets"], IGNORED)[:-1], 0, IGNORED)
        taken.append({"input_ids": torch.tensor(columns["tokens"]).long(), "labels": torch.tensor(labels).long()})
    return taken


def _ours(recipe: Recipe, examples: Prepared, warm: int) -> float:
    """Positions a second."""
    trainee = open_trainee(recipe, examples.manifest.tokens)
    objective, optimiser = Objective(trainee, examples, recipe, Team()), adam(lora.trained(trainee), recipe.rate)
    for step in range(recipe.steps or 0):
        if step == warm:
            began, before = _now(), objective.positions
        descend(optimiser, objective(step))
    return (objective.positions - before) / (_now() - began)


class _Clock(TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.ends.append(_now())


def _stock(recipe: Recipe, tokens: Tokens, taken: list[dict], warm: int, order: str, scratch: str) -> float:
    model = open_language_model(base_of(recipe), precision())
    model.resize_token_embeddings(tokens.size, pad_to_multiple_of=64, mean_resizing=False)
    added = list(range(tokens.text, tokens.size)) or None
    adapter = peft.LoraConfig(task_type="CAUSAL_LM", r=RANK, target_modules="all-linear", trainable_token_indices=added)
    clock, counts, steps = _Clock(), [], recipe.steps or 0

    def collate(batch: list[dict]) -> dict[str, torch.Tensor]:
        ids, labels = (
            torch.nn.utils.rnn.pad_sequence([each[name] for each in batch], True, padding)
            for name, padding in (("input_ids", 0), ("labels", IGNORED))
        )
        lengths = torch.tensor([len(each["labels"]) for each in batch])
        counts.append(int(lengths.sum()))
        return {"input_ids": ids, "labels": labels, "attention_mask": torch.arange(ids.shape[1]) < lengths[:, None]}

    arguments = TrainingArguments(
        scratch,
        per_device_train_batch_size=round(len(taken) / steps),
        max_steps=steps,
        learning_rate=recipe.rate,
        bf16=precision() == torch.bfloat16,
        use_cpu=device().type == "cpu",
        dataloader_pin_memory=device().type == "cuda",
        train_sampling_strategy=order,
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    trainer = Trainer(peft.get_peft_model(model, adapter), arguments, collate, taken, callbacks=[clock])
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return sum(counts[warm:steps]) / (clock.ends[-1] - clock.ends[warm - 1])
