"""Turns the backbone's graph for one call into a graph for several.

All calls' rows go through each matrix product together, so the weights are read once. Attention has a lane for each
call, which takes that call's rows and works on its cache in place.
"""

import copy
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from bothways.weights import write_atomically


def add_lanes(source: Path, target: Path, lanes: int) -> None:
    """Each input and output of attention becomes `<name>.<lane>`.

    New are `rows.<lane>`, which picks a lane's rows, and `order`, which picks each row's result from all lanes'.
    """
    model = onnx.load(source, load_external_data=False)
    graph = model.graph
    own = {value.name for value in (*graph.input, *graph.output)} - {"embeddings", "hidden"}
    nodes = []
    for node in graph.node:
        nodes += _in_lanes(node, own, lanes) if node.op_type == "GroupQueryAttention" else [node]
    inputs, outputs = (
        [_for_lane(value, lane) for value in values if value.name in own for lane in range(lanes)]
        + [value for value in values if value.name not in own]
        for values in (graph.input, graph.output)
    )
    indices = ["order", *(f"rows.{lane}" for lane in range(lanes))]
    inputs += [helper.make_tensor_value_info(name, TensorProto.INT64, [name]) for name in indices]
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, inputs, outputs, graph.initializer))
    write_atomically(target, model.SerializeToString())


def _in_lanes(attention: onnx.NodeProto, own: set[str], lanes: int) -> list[onnx.NodeProto]:
    source, result = attention.input[0], attention.output[0]
    nodes = []
    for lane in range(lanes):
        node = copy.deepcopy(attention)
        for names in (node.input, node.output):
            names[:] = [f"{name}.{lane}" if name in {*own, source, result} else name for name in names]
        nodes += [helper.make_node("Gather", [source, f"rows.{lane}"], [node.input[0]], axis=1), node]
    join = helper.make_node("Concat", [f"{result}.{lane}" for lane in range(lanes)], [f"{result}.all"], axis=1)
    return [*nodes, join, helper.make_node("Gather", [join.output[0], "order"], [result], axis=1)]


def _for_lane(value: onnx.ValueInfoProto, lane: int) -> onnx.ValueInfoProto:
    value = copy.deepcopy(value)
    value.name += f".{lane}"
    for size in value.type.tensor_type.shape.dim:
        if size.dim_param:
            size.dim_param += f".{lane}"
    return value
