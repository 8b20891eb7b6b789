"""A few lines for writing int8 ONNX graphs. Used once per model, to fill the cache of compiled parts."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bothways.weights import Matrix, quantise_rows

FUSED = "com.microsoft"
PIECE = 128
TYPES = {"float": TensorProto.FLOAT, "int32": TensorProto.INT32, "int64": TensorProto.INT64}


class Graph:
    """Values are named by strings. Large constants go straight to a file beside the graph, so memory stays low."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._data = path.with_suffix(".data").open("wb")
        self._graph = helper.make_graph([], path.stem, [], [])

    def input(self, name: str, *shape: int | str, kind: str = "float") -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, TYPES[kind], shape))
        return name

    def output(self, value: str) -> None:
        self._graph.output.append(helper.make_tensor_value_info(value, TensorProto.FLOAT, None))

    def constant(self, value: np.ndarray) -> str:
        tensor = numpy_helper.from_array(value, f"constant{len(self._graph.initializer)}")
        if value.nbytes > 1 << 14:
            offset = self._data.seek(-(-self._data.tell() // 4096) * 4096)
            self._data.write(tensor.raw_data)
            onnx.external_data_helper.set_external_data(tensor, Path(self._data.name).name, offset, value.nbytes)
            tensor.ClearField("raw_data")
        self._graph.initializer.append(tensor)
        return str(tensor.name)

    def ops(self, kind: str, *inputs: str | np.ndarray, outputs: list[str] | int, **attributes: Any) -> list[str]:
        """An operator with several outputs, given by name or by number."""
        if isinstance(outputs, int):
            outputs = [f"{kind}{len(self._graph.node)}.{i}" for i in range(outputs)]
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._graph.node.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def op(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        return self.ops(kind, *inputs, outputs=1, **attributes)[0]

    def linear(self, x: str, weight: Matrix, bias: Matrix | None = None) -> str:
        """`x @ weight.T + bias` in int8. Scales belong to pieces of single rows, so rows never affect each other."""
        rows, columns = weight.shape
        values, scales = quantise_rows(np.pad(weight, ((0, 0), (0, -columns % PIECE))).reshape(rows, -1, PIECE))
        shape = {"K": columns, "N": rows, "bits": 8, "block_size": PIECE, "accuracy_level": 4}
        extra = () if bias is None else ("", "", bias)
        return self.op("MatMulNBits", x, values.view(np.uint8) ^ 128, scales[..., 0], *extra, domain=FUSED, **shape)

    def save(self) -> None:
        self._data.close()
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(FUSED, 1)]
        self._path.write_bytes(helper.make_model(self._graph, opset_imports=opsets, ir_version=9).SerializeToString())
