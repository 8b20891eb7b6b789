"""The trainee for linear token orders: a causal LM with added tokens, by LoRA or in full."""

import copy
import json
import shutil
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from bothways.bases import ModelError
from bothways.train import lora
from bothways.train.language import fuse_norms, is_llama_like, open_language_model
from bothways.train.linear_cpu import CachedLikelihoods, lean_norms
from bothways.train.loop import Losses, device
from bothways.train.losses import likelihoods
from bothways.train.method import Front, Tokens
from bothways.train.packing import Packed


class Trainee(nn.Module):
    """`dtype` is that of the products. Whatever is trained is kept in float32."""

    def __init__(
        self, base: Path, tokens: Tokens, rank: int | Literal["full"], dtype: torch.dtype, front: Front | None = None
    ) -> None:
        super().__init__()
        self.tokens, self.dtype, self._base, self._packs = tokens, dtype, base, is_llama_like(base)
        self.lm = open_language_model(
            base, torch.float32 if rank == "full" else dtype, "packed" if self._packs else None
        )
        if self._packs:
            fuse_norms(self.lm, self.lm.config.rms_norm_eps)
        else:
            self._check_head()
        if rank != "full":
            self.lm.requires_grad_(False)
            lora.adapt(self.lm.base_model, "", rank)
            if not lora.trained(self.lm):
                raise ModelError(f'{base} has no linear layers to adapt: set rank = "full"')
            if device().type == "cpu":
                lean_norms(self.lm)
        self.added_in = self._added(self.lm.get_input_embeddings().weight, spread=1)
        self.added_out = self._added(self.lm.get_output_embeddings().weight, spread=0)
        self.front = front(self.added_in.shape[1]) if front else None

    @torch.no_grad()
    def _check_head(self) -> None:
        ids = torch.arange(4)[None]
        states = self.lm.base_model(inputs_embeds=self.lm.get_input_embeddings()(ids)).last_hidden_state
        if not torch.allclose(self.lm.get_output_embeddings()(states).float(), self.lm(ids).logits.float(), 1e-4, 1e-5):
            raise ModelError(f"{self._base} scales or caps its embeddings or logits, which the trainer does not follow")

    def _added(self, table: Tensor, spread: float) -> nn.Parameter:
        """Those of a model that was trained on these tokens, or else rows round the text's mean."""
        tokens, stamp = self.tokens, getattr(self.lm.config, "bothways", None)
        if len(table) < tokens.text or (stamp and stamp != self._stamp()):
            raise ModelError(f"{self._base} was made for other tokens than this recipe's")
        if stamp:
            return nn.Parameter(table[tokens.text :].detach().float().clone())
        text = table[: tokens.text].detach().float()
        noise = torch.randn(len(tokens.added), text.shape[1])
        if tokens.near:
            vectors = torch.tensor(list(tokens.near.values()))
            projected = vectors @ torch.randn(vectors.shape[1], text.shape[1])
            places = {name: index for index, name in enumerate(tokens.added)}
            noise[[places[name] for name in tokens.near]] = projected / projected.std()
        noise *= spread * text.std(0)
        rows = text.mean(0) + noise
        for index, name in enumerate(tokens.added):
            if like := tokens.like.get(name):
                rows[index] = text[like].mean(0) + 0.1 * noise[index]
        return nn.Parameter(rows)

    def _stamp(self) -> dict[str, int]:
        return {"format": 1, "text_tokens": self.tokens.text, "added_tokens": len(self.tokens.added)}

    def layers(self) -> list[nn.Module]:
        return [module for module in self.lm.modules() if isinstance(module, GradientCheckpointingLayer)]

    def frozen(self) -> "Trainee":
        """The model as it is now. It shares the weights that are not trained."""
        shared = {id(value): value for value in self.parameters() if not value.requires_grad}
        twin = copy.deepcopy(self, shared).requires_grad_(False)
        for module in (module for layer in twin.layers() for module in layer.modules()):
            if isinstance(module, nn.Linear):
                module.to(self.dtype)
        return twin

    def forward(self, row: Packed) -> tuple[Tensor, Losses]:
        """The log chance of each answer that `row` asks for, and the front end's figures."""
        states, figures = self.states(row)
        score = likelihoods if states.is_cuda else CachedLikelihoods.apply
        answered = [
            score(self.logits(states.index_select(0, at), head), answers)
            for head, (at, answers) in zip(self.tokens.spans, row.asked, strict=True)
        ]
        return torch.cat(answered), figures

    def states(self, row: Packed) -> tuple[Tensor, Losses]:
        words = self.lm.get_input_embeddings()(row.text)
        rows, figures = self._front_rows(row)
        others = nn.functional.embedding(row.other_rows, torch.cat([self.added_in, rows]))
        stream = words.index_copy(0, row.others, others.to(words.dtype))
        with torch.autocast(stream.device.type, torch.bfloat16, enabled=stream.dtype != self.dtype):
            if not self._packs:
                return row.groups.apply(self._body, stream), figures
            return self._body(stream[None], position_ids=row.positions[None], groups=row.groups).squeeze(0), figures

    def _body(self, embeddings: Tensor, **options: object) -> Tensor:
        states: Tensor = self.lm.base_model(inputs_embeds=embeddings, use_cache=False, **options).last_hidden_state
        return states

    def _front_rows(self, row: Packed) -> tuple[Tensor, Losses]:
        rows, figures = self.added_in[:0], {}
        if self.front and row.features:
            with torch.autocast(rows.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
                rows, figures = self.front(row.features)
        if len(rows) != row.feature_rows:
            raise ValueError(f"the front end gave {len(rows)} rows for {row.feature_rows} positions")
        if self.front and torch.distributed.is_initialized():
            # Processes exchange every gradient in every step, so none may be missing.
            rows = rows + 0 * sum(value.sum() for value in lora.trained(self.front).values())
        return rows.float(), figures

    def logits(self, states: Tensor, head: list[tuple[int, int]]) -> Tensor:
        """For just these ranges of ids."""
        states, text, output = states.to(self.dtype), self.tokens.text, self.lm.get_output_embeddings()
        parts = []
        for start, stop in head:
            if start < text:
                span = slice(start, min(stop, text))
                bias = None if output.bias is None else output.bias[span].to(self.dtype)
                parts.append(nn.functional.linear(states, output.weight[span].to(self.dtype), bias))
        added = torch.cat([self.added_out[max(start - text, 0) : max(stop - text, 0)] for start, stop in head])
        return torch.cat([*parts, nn.functional.linear(states, added.to(self.dtype))], 1)

    @torch.no_grad()
    def export(self, folder: Path, dtype: torch.dtype) -> None:
        """Write a plain checkpoint, in which the added tokens are ordinary ones. This uses the trainee up."""
        lm, text, size = self.lm, self.tokens.text, self.tokens.size
        lora.merge(lm)
        table, output = lm.get_input_embeddings(), lm.get_output_embeddings()
        rows_in, rows_out = (
            torch.cat([table.weight[:text], self.added_in]),
            torch.cat([output.weight[:text], self.added_out]),
        )
        table.weight, output.weight = nn.Parameter(rows_in), nn.Parameter(rows_out)
        if output.bias is not None:
            output.bias = nn.Parameter(nn.functional.pad(output.bias[:text], (0, size - text)))
        lm.config.update({"vocab_size": size, "tie_word_embeddings": False, "bothways": self._stamp()})
        lm.to(dtype).save_pretrained(folder, max_shard_size="5GB")
        # The tokenizer stays the base's, so that a layout finds the same text tokens before and after training.
        if (tokenizer := self._base / "tokenizer.json").is_file():
            shutil.copyfile(tokenizer, folder / tokenizer.name)
            added = {text + index: {"content": name, "special": True} for index, name in enumerate(self.tokens.added)}
            names = {"tokenizer_class": "PreTrainedTokenizerFast", "added_tokens_decoder": added}
            (folder / "tokenizer_config.json").write_text(json.dumps(names), encoding="utf-8")
