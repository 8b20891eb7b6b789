"""Whisper and its adapter as int8 graphs and tables."""

import json
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from bothways.ears.mel import BANDS
from bothways.ears.reader import prompt_and_end
from bothways.graph import FUSED, Graph
from bothways.weights import Matrix, Merged


def compile_whisper(base: Path, adapter: Path, out: Path) -> None:
    config = json.loads((base / "config.json").read_text(encoding="utf-8"))
    weights = Merged(base, adapter)
    _encoder(_Layers(Graph(out / "encoder.onnx"), weights, config))
    _decoder(_Layers(Graph(out / "decoder.onnx"), weights, config))

    # The head has rows only for what English speech can need: no other scripts, and no [music] or (laughs).
    tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
    banned = set(json.loads((base / "generation_config.json").read_text(encoding="utf-8"))["suppress_tokens"])
    pieces = tokenizer.decode_batch([[token] for token in range(prompt_and_end(tokenizer)[1] + 1)])
    usable = [t for t, piece in enumerate(pieces) if t not in banned and (piece.isascii() or piece.strip() in "é£€°")]
    embeddings = weights["model.decoder.embed_tokens.weight"]
    head = Graph(out / "head.onnx")
    head.output(head.linear(head.input("hidden", "new", config["d_model"]), embeddings[usable]))
    head.save()
    np.save(out / "embeddings.npy", embeddings.astype(np.float16))
    tokenizer.save(str(out / "tokenizer.json"))
    np.savez(
        out / "tables.npz",
        usable=usable,
        tail=weights.adapter["tail"],
        audio_positions=weights["model.encoder.embed_positions.weight"],
        text_positions=weights["model.decoder.embed_positions.weight"],
    )


class _Layers:
    """The pieces that Whisper's encoder and decoder have in common."""

    def __init__(self, graph: Graph, weights: Merged, config: dict) -> None:
        self.graph, self.weights, self.config = graph, weights, config
        self.width, self.heads = config["d_model"], config["encoder_attention_heads"]

    def pair(self, name: str) -> tuple[Matrix, Matrix]:
        weight = self.weights[name + ".weight"]
        return weight, self.weights[name + ".bias"] if name + ".bias" in self.weights else 0 * weight[:, 0]

    def linear(self, x: str, name: str) -> str:
        return self.graph.linear(x, *self.pair(name))

    def norm(self, x: str, name: str) -> str:
        return self.graph.op("LayerNormalization", x, *self.pair(name))

    def attend(self, x: str, name: str, memory: list[str] | None = None, past: list[str] | None = None) -> str:
        """Attention of `x` to `memory`, or else to itself and, causally, to `past`."""
        normed = self.norm(x, name + "_layer_norm")
        keys_and_values = memory or [self.linear(normed, f"{name}.{part}_proj") for part in "kv"]
        attended, *present = self.graph.ops(
            "MultiHeadAttention",
            *(self.linear(normed, name + ".q_proj"), *keys_and_values, *(["", "", "", *past] if past else [])),
            outputs=3 if past else 1,
            domain=FUSED,
            num_heads=self.heads,
            unidirectional=int(bool(past)),
        )
        for value in present:
            self.graph.output(value)
        return self.graph.op("Add", x, self.linear(attended, name + ".out_proj"))

    def think(self, x: str, layer: str) -> str:
        wide = self.graph.op("Gelu", self.linear(self.norm(x, layer + "final_layer_norm"), layer + "fc1"), domain=FUSED)
        return self.graph.op("Add", x, self.linear(wide, layer + "fc2"))


def _encoder(net: _Layers) -> None:
    """A spectrum in; out, the keys and values that each decoder layer attends to."""
    graph = net.graph
    x = graph.input("mel", 1, BANDS, "rows")
    for stride in (1, 2):
        x = graph.op("Conv", x, *net.pair(f"model.encoder.conv{stride}"), pads=[1, 1], strides=[stride])
        x = graph.op("Gelu", x, domain=FUSED)
    x = graph.op("Add", graph.op("Transpose", x, perm=[0, 2, 1]), graph.input("positions", "frames", net.width))
    for index in range(net.config["encoder_layers"]):
        layer = f"model.encoder.layers.{index}."
        x = net.think(net.attend(x, layer + "self_attn"), layer)
    x = net.norm(x, "model.encoder.layer_norm")
    for index in range(net.config["decoder_layers"]):
        for part in "kv":
            flat = net.linear(x, f"model.decoder.layers.{index}.encoder_attn.{part}_proj")
            split = graph.op("Reshape", flat, np.array([0, 0, net.heads, -1], np.int64))
            graph.output(graph.op("Transpose", split, perm=[0, 2, 1, 3]))
    graph.save()


def _decoder(net: _Layers) -> None:
    graph, size = net.graph, net.width // net.heads
    x = graph.input("embeddings", 1, "new", net.width)
    for index in range(net.config["decoder_layers"]):
        layer, pair = f"model.decoder.layers.{index}.", (2 * index, 2 * index + 1)
        x = net.attend(x, layer + "self_attn", past=[graph.input(f"past{i}", 1, net.heads, "old", size) for i in pair])
        memory = [graph.input(f"memory{i}", 1, net.heads, "frames", size) for i in pair]
        x = net.think(net.attend(x, layer + "encoder_attn", memory), layer)
    graph.output(net.norm(x, "model.decoder.layer_norm"))
    graph.save()
