"""Cuts a Piper graph into two that can stream, with no random operations left in them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import NodeProto, TensorProto, helper
from onnx.utils import Extractor


class _Graph:
    """A graph being edited. Nodes stay in topological order."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.nodes = list(model.graph.node)
        self.makers = {name: node for node in self.nodes for name in node.output}

    def of_type(self, op_type: str) -> list[NodeProto]:
        return [node for node in self.nodes if node.op_type == op_type]

    def users(self, name: str) -> list[NodeProto]:
        return [node for node in self.nodes if name in node.input]

    def upstream(self, name: str, op_type: str) -> NodeProto:
        """The nearest node of a type, going back through first inputs."""
        node = self.makers[name]
        return node if node.op_type == op_type else self.upstream(node.input[0], op_type)

    def rename(self, old: str, new: str) -> None:
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [new if name == old else name for name in names]

    def crop_before(self, node: NodeProto, name: str) -> None:
        """Drop the time steps outside the inputs `<name>_start` and `<name>_end`."""
        crop = helper.make_node("Slice", [node.input[0], f"{name}_start", f"{name}_end", "time_axis"], [name])
        self.nodes.insert(self.nodes.index(node), crop)
        node.input[0] = name

    def extract(self, *parts: tuple[list[str], list[str]]) -> list[onnx.ModelProto]:
        """One model for each pair of inputs and outputs."""
        graph = self.model.graph
        ends = {name for inputs, outputs in parts for name in inputs + outputs}
        for name in sorted(ends - {value.name for value in (*graph.input, *graph.output)}):
            is_index = name.endswith(("_start", "_end"))
            kind, shape = (TensorProto.INT64, [1]) if is_index else (TensorProto.FLOAT, [1, None, None])
            graph.value_info.append(helper.make_tensor_value_info(name, kind, shape))
        graph.initializer.append(helper.make_tensor("time_axis", TensorProto.INT64, [1], [2]))
        edited = helper.make_graph(
            self.nodes, graph.name, graph.input, graph.output, graph.initializer, value_info=graph.value_info
        )
        extractor = Extractor(helper.make_model(edited, opset_imports=self.model.opset_import))
        models = [extractor.extract_model(inputs, outputs) for inputs, outputs in parts]
        for model in models:
            model.ir_version = self.model.ir_version
        return models


def _store(model: onnx.ModelProto, file: Path) -> None:
    """Write a model atomically, with its constants folded so that it loads quickly."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=file.parent) as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder, file.name))
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        Path(folder, file.name).replace(file)


def split(onnx_file: Path, speaker: int, encoder_file: Path, decoder_file: Path) -> None:
    """Write the text encoder with its durations, and the flow with its vocoder, for one speaker."""
    try:
        model = onnx.load(onnx_file, format="protobuf", load_external_data=False)
    except DecodeError:
        raise ValueError(f"{onnx_file} is not an ONNX file, or a truncated one") from None
    if choice := next((value for value in model.graph.input if value.name == "sid"), None):
        model.graph.input.remove(choice)
        model.graph.initializer.append(helper.make_tensor("sid", TensorProto.INT64, [1], [speaker]))
    graph = _Graph(model)
    noises, ceilings, upsamplers = map(graph.of_type, ("RandomNormalLike", "Ceil", "ConvTranspose"))
    if len(noises) != 2 or len(ceilings) != 1 or len(upsamplers) < 2 or len(model.graph.input) != 3:
        raise ValueError(f"{onnx_file} is not a Piper voice")
    duration_noise, frame_noise = noises

    latent = graph.users(frame_noise.output[0])[0]
    while latent.op_type != "Add":
        latent = graph.users(latent.output[0])[0]
    prior = graph.upstream(graph.upstream(latent.input[0], "MatMul").input[1], "Split")
    vocoder = graph.upstream(upsamplers[0].input[0], "Conv")
    names = {
        duration_noise.output[0]: "duration_noise",
        ceilings[0].input[0]: "durations",
        prior.output[0]: "mean",
        prior.output[1]: "log_scale",
        latent.output[0]: "latent",
        graph.makers[vocoder.input[0]].input[1]: "mask",
    }
    for old, new in names.items():
        graph.rename(old, new)
    graph.crop_before(vocoder, "coarse")
    graph.crop_before(upsamplers[1], "fine")
    encoder, decoder = graph.extract(
        (["input", "input_lengths", "scales", "duration_noise"], ["mean", "log_scale", "durations"]),
        (["latent", "mask", "coarse_start", "coarse_end", "fine_start", "fine_end"], ["output"]),
    )
    _store(encoder, encoder_file)
    _store(decoder, decoder_file)
