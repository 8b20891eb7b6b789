"""Mimi's encoder as a streaming graph. Time is the first axis throughout, so a convolution is a matrix product."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors import safe_open

from bothways.graph import Graph
from bothways.weights import Matrix

_QUANTISER = "quantizer.semantic_residual_vector_quantizer."


def compile_mimi(base: Path, out: Path) -> None:
    config = json.loads((base / "config.json").read_text(encoding="utf-8"))
    with safe_open(base / "model.safetensors", "np") as file:
        _Encoder(config, file.get_tensor, Graph(out / "encoder.onnx")).write()
        down, project = file.get_tensor("downsample.conv.weight"), file.get_tensor(_QUANTISER + "input_proj.weight")
        sums, usage = (file.get_tensor(f"{_QUANTISER}layers.0.codebook.{n}") for n in ("embed_sum", "cluster_usage"))
    np.savez(
        out / "tables.npz",
        projection=_flat(down) @ project[..., 0].T,
        codebook=sums / usage.clip(1e-5)[:, None],
        window=config["sliding_window"],
        frequencies=config.get("rope_parameters", config)["rope_theta"]
        ** (-np.arange(0, config["head_dim"], 2) / config["head_dim"]),
    )


def _flat(kernel: Matrix) -> Matrix:
    """For rows that hold a window of frames side by side."""
    return np.ascontiguousarray(kernel.transpose(2, 1, 0).reshape(-1, len(kernel)))


class _Encoder:
    """What must be remembered goes out as `nextN` and comes back as `pastN`."""

    def __init__(self, config: dict, weight: Callable[[str], Matrix], graph: Graph) -> None:
        self._config, self._weight, self._graph = config, weight, graph
        self._states = 0

    def write(self) -> None:
        config, graph = self._config, self._graph
        x = self._convolve(graph.input("audio", "samples", 1), "0")
        for index, stride in enumerate(reversed(config["upsampling_ratios"])):
            inner = self._convolve(graph.op("Elu", x), f"{3 * index + 1}.block.1")
            x = graph.op("Add", x, self._convolve(graph.op("Elu", inner), f"{3 * index + 1}.block.3"))
            x = self._convolve(graph.op("Elu", x), f"{3 * index + 3}", stride)
        x = self._convolve(graph.op("Elu", x), f"{3 * len(config['upsampling_ratios']) + 2}")
        cos, sin = (graph.input(name, "new", config["head_dim"]) for name in ("cos", "sin"))
        bias = graph.input("bias", "new", "total")
        for index in range(config["num_hidden_layers"]):
            x = self._layer(x, f"encoder_transformer.layers.{index}.", cos, sin, bias)
        graph.output(graph.ops("Identity", x, outputs=["hidden"])[0])
        graph.save()

    def _remembered(self, x: str, shape: tuple[int, ...], axis: int) -> str:
        """`x` after what came before it."""
        graph, index = self._graph, self._states
        self._states += 1
        joined = graph.op("Concat", graph.input(f"past{index}", *shape), x, axis=axis)
        graph.output(graph.ops("Identity", self._slice(joined, -shape[axis], None, axis), outputs=[f"next{index}"])[0])
        return joined

    def _slice(self, x: str, start: int, end: int | None, axis: int = 0) -> str:
        return self._graph.op("Slice", x, *(np.array([value]) for value in (start, end or 2**62, axis)))

    def _convolve(self, x: str, name: str, stride: int = 1) -> str:
        graph, kernel = self._graph, self._weight(f"encoder.layers.{name}.conv.weight")
        width, taps = kernel.shape[1] * stride, kernel.shape[2] // stride
        x = graph.op("Reshape", x, np.array([-1, width]))
        if taps > 1:
            x = self._remembered(x, (taps - 1, width), 0)
            x = graph.op("Concat", *(self._slice(x, tap, tap + 1 - taps) for tap in range(taps)), axis=1)
        return graph.op("Gemm", x, _flat(kernel), self._weight(f"encoder.layers.{name}.conv.bias"))

    def _layer(self, x: str, name: str, cos: str, sin: str, bias: str) -> str:
        config, graph = self._config, self._graph
        heads, size = config["num_attention_heads"], config["head_dim"]

        def linear(x: str, part: str) -> str:
            return graph.op("MatMul", x, np.ascontiguousarray(self._weight(f"{name}{part}.weight").T))

        def norm(x: str, part: str) -> str:
            scale, shift = (self._weight(f"{name}{part}.{kind}") for kind in ("weight", "bias"))
            return graph.op("LayerNormalization", x, scale, shift, epsilon=config["norm_eps"])

        def add(x: str, change: str, part: str) -> str:
            return graph.op("Add", x, graph.op("Mul", change, self._weight(f"{name}{part}_layer_scale.scale")))

        def split(x: str) -> str:
            return graph.op("Transpose", graph.op("Reshape", x, np.array([-1, heads, size])), perm=[1, 0, 2])

        def rotate(x: str) -> str:
            low, high = self._slice(x, 0, size // 2, 2), self._slice(x, size // 2, None, 2)
            turned = graph.op("Concat", graph.op("Neg", high), low, axis=2)
            return graph.op("Add", graph.op("Mul", x, cos), graph.op("Mul", turned, sin))

        normed = norm(x, "input_layernorm")
        queries, keys, values = (split(linear(normed, f"self_attn.{part}_proj")) for part in "qkv")
        keys, values = (self._remembered(y, (heads, config["sliding_window"], size), 1) for y in (rotate(keys), values))
        scores = graph.op("MatMul", rotate(queries), graph.op("Transpose", keys, perm=[0, 2, 1]))
        scores = graph.op("Add", graph.op("Mul", scores, np.array(size**-0.5, np.float32)), bias)
        mixed = graph.op("Transpose", graph.op("MatMul", graph.op("Softmax", scores), values), perm=[1, 0, 2])
        x = add(x, linear(graph.op("Reshape", mixed, np.array([-1, heads * size])), "self_attn.o_proj"), "self_attn")
        inner = graph.op("Gelu", linear(norm(x, "post_attention_layernorm"), "mlp.fc1"))
        return add(x, linear(inner, "mlp.fc2"), "mlp")
