"""A checkpoint of Llama's kind, with any adapter, as int8 or float32 graphs and tables."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from bothways.backbone.architecture import Config, check_runs, head_size, is_glm, rotation
from bothways.backbone.runner import SLOTS
from bothways.bases import ModelError
from bothways.graph import FUSED, Graph
from bothways.weights import Matrix, Merged, quantise_rows

ADDED = ("added_in", "added_out", "cues")
"""An adapter's own rows. Without one, every token is the checkpoint's."""


def compile_backbone(base: Path, adapter: Path | None, out: Path, exact: bool = False) -> None:
    config, weights = check_runs(base), Merged(base, adapter)
    width, kind = config["hidden_size"], _ExactGraph if exact else Graph
    tables = {name: weights.adapter.get(name, np.zeros((0, width), np.float32)) for name in ADDED}
    if adapter and not all(len(rows) and rows.shape[1:] == (width,) for rows in tables.values()):
        raise ModelError(f"{adapter} does not fit {base}: it has no added tokens of width {width}")
    _Body(config, weights, kind(out / "body.onnx")).write()

    # Some checkpoints have spare rows after their last token, just where an adapter's tokens are numbered.
    tokens = Tokenizer.from_file(str(base / "tokenizer.json")).get_vocab_size() if adapter else None
    sources = {"embeddings": ("model.embed_tokens.weight", "scales")}
    if not config.get("tie_word_embeddings"):
        sources["head"] = "lm_head.weight", "head_scales"
    for file, (name, scales) in sources.items():
        table = weights[name][:tokens]
        rows, tables[scales] = (table, np.ones((len(table), 1), np.float32)) if exact else quantise_rows(table)
        np.save(out / f"{file}.npy", rows)
    np.savez(out / "tables.npz", allow_pickle=False, **tables)
    head = kind(out / "head.onnx")
    head.output(head.linear(head.input("hidden", "new", width), table))
    head.save()


class _ExactGraph(Graph):
    def linear(self, x: str, weight: Matrix, bias: Matrix | None = None) -> str:
        product = self.op("MatMul", x, np.ascontiguousarray(weight.T))
        return product if bias is None else self.op("Add", product, bias)


class _Body:
    """Embeddings in, hidden states out. Keys and values are written in place, and `bias` says who sees whom."""

    def __init__(self, config: Config, weights: Merged, graph: Graph) -> None:
        self._config, self._weights, self._graph = config, weights, graph
        self._heads = config["num_attention_heads"]
        self._shared = config.get("num_key_value_heads") or self._heads

    def write(self) -> None:
        graph = self._graph
        stream = graph.input("embeddings", 1, "new", self._config["hidden_size"])
        lengths = graph.input("last", 1, kind="int32"), graph.input("total", 1, kind="int32")
        positions, bias = graph.input("positions", 1, "new", kind="int64"), graph.input("bias", 1, 1, "new", "total")
        places = *lengths, *map(graph.constant, rotation(self._config, SLOTS)), positions, bias
        for index in range(self._config["num_hidden_layers"]):
            layer = f"model.layers.{index}."
            change = self._attention(self._norm(stream, layer + "input_layernorm"), index, places)
            stream = self._add(stream, change, layer + "post_self_attn_layernorm")
            change = self._mlp(self._norm(stream, layer + "post_attention_layernorm"), layer + "mlp.")
            stream = self._add(stream, change, layer + "post_mlp_layernorm")
        graph.output(graph.ops("Identity", self._norm(stream, "model.norm"), outputs=["hidden"])[0])
        graph.save()

    def _has(self, name: str) -> bool:
        return name + ".weight" in self._weights

    def _norm(self, x: str, name: str) -> str:
        weight, epsilon = self._weights[name + ".weight"], self._config.get("rms_norm_eps", 1e-6)
        return self._graph.op("SimplifiedLayerNormalization", x, weight, epsilon=epsilon)

    def _add(self, stream: str, change: str, norm: str) -> str:
        return self._graph.op("Add", stream, self._norm(change, norm) if self._has(norm) else change)

    def _linear(self, x: str, *names: str) -> str:
        """Several layers of the same input are one product."""

        def joined(suffix: str) -> Matrix:
            return np.concatenate([self._weights[name + suffix] for name in names])

        return self._graph.linear(
            x, joined(".weight"), joined(".bias") if names[0] + ".bias" in self._weights else None
        )

    def _attention(self, x: str, index: int, places: tuple[str, ...]) -> str:
        graph, name, size = self._graph, f"model.layers.{index}.self_attn.", head_size(self._config)
        qkv = self._linear(x, *(f"{name}{part}_proj" for part in "qkv"))
        if self._has(name + "q_norm"):
            heads = graph.op("Reshape", qkv, np.array([0, 0, -1, size]))
            q, k, v = graph.ops("Split", heads, np.array([self._heads, self._shared, self._shared]), outputs=3, axis=2)
            heads = graph.op("Concat", self._norm(q, name + "q_norm"), self._norm(k, name + "k_norm"), v, axis=2)
            qkv = graph.op("Reshape", heads, np.array([0, 0, -1]))
        past = [graph.input(f"past{2 * index + part}", 1, self._shared, SLOTS, size) for part in (0, 1)]
        present = [each.replace("past", "present") for each in past]
        x, *_ = graph.ops(
            "GroupQueryAttention",
            *(qkv, "", "", *past, *places),
            outputs=[f"attention{index}", *present],
            domain=FUSED,
            num_heads=self._heads,
            kv_num_heads=self._shared,
            do_rotary=1,
            rotary_interleaved=int(is_glm(self._config)),
        )
        for each in present:
            graph.output(each)
        return self._linear(x, name + "o_proj")

    def _mlp(self, x: str, name: str) -> str:
        graph = self._graph
        if self._has(name + "gate_up_proj"):
            gate, up = graph.ops("Split", self._linear(x, name + "gate_up_proj"), outputs=2, axis=-1, num_outputs=2)
        else:
            gate, up = self._linear(x, name + "gate_proj"), self._linear(x, name + "up_proj")
        return self._linear(
            graph.op("Mul", graph.op("QuickGelu", gate, domain=FUSED, alpha=1.0), up), name + "down_proj"
        )
