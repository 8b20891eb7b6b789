"""A Llama checkpoint and its adapter as int8 graphs and tables."""

import json
from pathlib import Path

import numpy as np

from bothways.backbone.runner import SLOTS
from bothways.graph import FUSED, Graph
from bothways.weights import Merged, quantise_rows


def compile_backbone(base: Path, adapter: Path, out: Path) -> None:
    config = json.loads((base / "config.json").read_text(encoding="utf-8"))
    weights = Merged(base, adapter)
    _body(config, weights, Graph(out / "body.onnx"))

    embeddings = weights["model.embed_tokens.weight"]
    head = Graph(out / "head.onnx")
    head.output(head.linear(head.input("hidden", 1, embeddings.shape[1]), embeddings))
    head.save()
    rows, scales = quantise_rows(embeddings)
    np.save(out / "embeddings.npy", rows)
    added = {name: weights.adapter[name] for name in ("added_in", "added_out", "cues")}
    np.savez(out / "tables.npz", allow_pickle=False, scales=scales, **added)


def _body(config: dict, weights: Merged, graph: Graph) -> None:
    """Embeddings in, hidden states out. Keys and values are written in place, and `bias` says who sees whom."""
    width, heads, shared = config["hidden_size"], config["num_attention_heads"], config["num_key_value_heads"]
    size, layers, epsilon = width // heads, config["num_hidden_layers"], config["rms_norm_eps"]
    stream = graph.input("embeddings", 1, "new", width)
    lengths = graph.input("last", 1, kind="int32"), graph.input("total", 1, kind="int32")
    positions, bias = graph.input("positions", 1, "new", kind="int64"), graph.input("bias", 1, 1, "new", "total")
    theta = config.get("rope_parameters", config)["rope_theta"]
    angles = np.outer(np.arange(SLOTS), theta ** (-np.arange(0, size, 2) / size))
    rotation = [graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def add_and_norm(stream: str, change: str, norm: str) -> tuple[str, str]:
        total = graph.op("Add", stream, change) if change else stream
        return total, graph.op("SimplifiedLayerNormalization", total, weights[norm + ".weight"], epsilon=epsilon)

    change = ""
    for index in range(layers):
        layer = f"model.layers.{index}."
        stream, x = add_and_norm(stream, change, layer + "input_layernorm")
        qkv = graph.linear(x, np.concatenate([weights[f"{layer}self_attn.{part}_proj.weight"] for part in "qkv"]))
        past = [graph.input(f"past{2 * index + part}", 1, shared, SLOTS, size) for part in (0, 1)]
        present = [name.replace("past", "present") for name in past]
        x, *_ = graph.ops(
            "GroupQueryAttention",
            *(qkv, "", "", *past, *lengths, *rotation, positions, bias),
            outputs=[f"attention{index}", *present],
            domain=FUSED,
            num_heads=heads,
            kv_num_heads=shared,
            do_rotary=1,
        )
        for name in present:
            graph.output(name)
        change = graph.linear(x, weights[layer + "self_attn.o_proj.weight"])
        stream, x = add_and_norm(stream, change, layer + "post_attention_layernorm")
        gate = graph.op("QuickGelu", graph.linear(x, weights[layer + "mlp.gate_proj.weight"]), domain=FUSED, alpha=1.0)
        x = graph.op("Mul", gate, graph.linear(x, weights[layer + "mlp.up_proj.weight"]))
        change = graph.linear(x, weights[layer + "mlp.down_proj.weight"])
    graph.output(graph.ops("Identity", add_and_norm(stream, change, "model.norm")[1], outputs=["hidden"])[0])
    graph.save()
