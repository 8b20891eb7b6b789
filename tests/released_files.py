"""Random checkpoints in the released format. Names and shapes are written out here, apart from the loaders."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import save_file

Shapes = Iterator[tuple[str, tuple[int, ...]]]
CODES = 64
MERGES = [b"he", b"ll", b"hell", b"hello", b" w", b"\xe4\xbd"]
LM = {
    "model_type": "chatglm",
    "auto_map": {"AutoModel": "modeling_chatglm.ChatGLMForConditionalGeneration"},
    "num_layers": 40,
    "hidden_size": 4096,
    "ffn_hidden_size": 13696,
    "num_attention_heads": 32,
    "multi_query_attention": True,
    "multi_query_group_num": 2,
    "kv_channels": 128,
    "padded_vocab_size": 168960,
    "layernorm_epsilon": 3.90625e-08,
    "rope_ratio": 1,
    "add_qkv_bias": True,
    "add_bias_linear": False,
    "seq_length": 8192,
    "pad_token_id": 151329,
    "eos_token_id": [151329, 151336, 151338],
}
TINY_LM = LM | {"num_layers": 2, "hidden_size": 32, "ffn_hidden_size": 48, "num_attention_heads": 4, "kv_channels": 8}
TINY_LM |= {"padded_vocab_size": 352, "rope_ratio": 2, "seq_length": 256, "pad_token_id": 262, "eos_token_id": [262]}
TINY_TOKENIZER = {"d_model": 16, "encoder_attention_heads": 2, "encoder_ffn_dim": 64, "quantize_position": 2}
TINY_DECODER = """\
__set_seed1: !apply:random.seed [1986]
trap: !apply:os.mkdir ['{trap}']
sample_rate: 22050
spk_embed_dim: 192
llm: !new:cosyvoice.llm.llm.TransformerLM
    spk_embed_dim: !ref <spk_embed_dim>
flow: !new:cosyvoice.flow.flow.MaskedDiffWithXvec
    input_size: 16
    spk_embed_dim: !ref <spk_embed_dim>
    vocab_size: 64
    input_frame_rate: 12.5
    encoder: !new:cosyvoice.transformer.encoder.BlockConformerEncoder
        output_size: 16
        attention_heads: 8
        linear_units: 64
        num_blocks: 1
        block_size: 10
    decoder: !new:cosyvoice.flow.flow_matching.ConditionalCFM
        cfm_params: !new:omegaconf.DictConfig
            content:
                t_scheduler: 'cosine'
                inference_cfg_rate: 0.7
        estimator: !new:cosyvoice.flow.decoder.ConditionalDecoder
            channels: [8, 8]
            attention_head_dim: 8
            num_heads: 2
            n_blocks: 1
            num_mid_blocks: 1
hift: !new:cosyvoice.hifigan.generator.HiFTGenerator
    base_channels: 16
    sampling_rate: !ref <sample_rate>
    f0_predictor: !new:cosyvoice.hifigan.f0_predictor.ConvRNNF0Predictor
        cond_channels: 16
"""


def layer(name: str, *shape: int) -> Shapes:
    yield f"{name}.weight", shape
    yield f"{name}.bias", shape[:1]


def normalised(name: str, *shape: int, bias: int = 0) -> Shapes:
    yield f"{name}.weight_g", (shape[0], 1, 1)
    yield f"{name}.weight_v", shape
    yield f"{name}.bias", (bias or shape[0],)


def lm_shapes(config: dict) -> Shapes:
    width, hidden, rows = config["hidden_size"], config["ffn_hidden_size"], config["padded_vocab_size"]
    yield "transformer.embedding.word_embeddings.weight", (rows, width)
    yield "transformer.rotary_pos_emb.inv_freq", (config["kv_channels"] // 4,)
    for at in (f"transformer.encoder.layers.{i}" for i in range(config["num_layers"])):
        yield f"{at}.input_layernorm.weight", (width,)
        yield f"{at}.post_attention_layernorm.weight", (width,)
        yield from layer(f"{at}.self_attention.query_key_value", width + 4 * config["kv_channels"], width)
        yield f"{at}.self_attention.dense.weight", (width, width)
        yield f"{at}.mlp.dense_h_to_4h.weight", (2 * hidden, width)
        yield f"{at}.mlp.dense_4h_to_h.weight", (width, hidden)
    yield "transformer.encoder.final_layernorm.weight", (width,)
    yield "transformer.output_layer.weight", (rows, width)


def tokenizer_shapes(width: int = 1280, layers: int = 16, codes: int = 16384) -> Shapes:
    yield from layer("conv1", width, 128, 3)
    yield from layer("conv2", width, width, 3)
    yield "embed_positions.weight", (1500, width)
    yield "embed_positions2.weight", (375, width)
    yield "codebook.weight", (codes, width)
    for at in (f"layers.{i}" for i in range(layers)):
        yield f"{at}.self_attn.k_proj.weight", (width, width)
        for name in ("q", "v", "out"):
            yield from layer(f"{at}.self_attn.{name}_proj", width, width)
        yield from layer(f"{at}.self_attn_layer_norm", width)
        yield from layer(f"{at}.final_layer_norm", width)
        yield from layer(f"{at}.fc1", 4 * width, width)
        yield from layer(f"{at}.fc2", width, 4 * width)


def flow_shapes(width: int = 512, layers: int = 6, depth: int = 4, middle: int = 12, codes: int = 16384) -> Shapes:
    yield "input_embedding.weight", (codes, width)
    yield from layer("encoder.embed.out.0", width, width)
    yield from layer("encoder.embed.out.1", width)
    for at in (f"encoder.encoders.{i}" for i in range(layers)):
        for name in ("q", "k", "v", "out"):
            yield from layer(f"{at}.self_attn.linear_{name}", width, width)
        yield f"{at}.self_attn.linear_pos.weight", (width, width)
        yield from ((f"{at}.self_attn.pos_bias_{name}", (8, width // 8)) for name in "uv")
        yield from layer(f"{at}.norm_mha", width)
        yield from layer(f"{at}.norm_ff", width)
        yield from layer(f"{at}.feed_forward.w_1", 4 * width, width)
        yield from layer(f"{at}.feed_forward.w_2", width, 4 * width)
    yield from layer("encoder.after_norm", width)
    yield from layer("encoder_proj", 80, width)
    for index in (0, 3, 6, 9):
        yield from layer(f"length_regulator.model.{index}", 80, 80, 3)
        yield from layer(f"length_regulator.model.{index + 1}", 80)
    yield from layer("length_regulator.model.12", 80, 80, 1)
    yield from layer("spk_embed_affine_layer", 80, 192)
    yield from ((f"decoder.estimator.{name}", shape) for name, shape in estimator_shapes(width // 2, depth, middle))


def estimator_shapes(width: int, depth: int, middle: int) -> Shapes:
    def unit(at: str, inputs: int) -> Shapes:
        yield from layer(f"{at}.block.0", width, inputs, 3)
        yield from layer(f"{at}.block.1", width)

    yield from layer("time_mlp.linear_1", 4 * width, 320)
    yield from layer("time_mlp.linear_2", 4 * width, 4 * width)
    stages = {"down_blocks.0": 320, "down_blocks.1": width, "up_blocks.0": 2 * width, "up_blocks.1": 2 * width}
    for stage, inputs in (stages | {f"mid_blocks.{i}": width for i in range(middle)}).items():
        yield from unit(f"{stage}.0.block1", inputs)
        yield from unit(f"{stage}.0.block2", width)
        yield from layer(f"{stage}.0.mlp.1", width, 4 * width)
        yield from layer(f"{stage}.0.res_conv", width, inputs, 1)
        for at in (f"{stage}.1.{i}" for i in range(depth)):
            yield from ((f"{at}.attn1.to_{name}.weight", (2 * width, width)) for name in "qkv")
            yield from layer(f"{at}.attn1.to_out.0", width, 2 * width)
            yield from layer(f"{at}.norm1", width)
            yield from layer(f"{at}.norm3", width)
            yield from layer(f"{at}.ff.net.0.proj", 4 * width, width)
            yield from layer(f"{at}.ff.net.2", width, 4 * width)
    for name in ("down_blocks.0.2.conv", "down_blocks.1.2", "up_blocks.1.2"):
        yield from layer(name, width, width, 3)
    yield from layer("up_blocks.0.2.conv", width, width, 4)
    yield from unit("final_block", width)
    yield from layer("final_proj", 80, width, 1)


def hift_shapes(width: int = 512) -> Shapes:
    for index in (0, 2, 4, 6, 8):
        yield from normalised(f"f0_predictor.condnet.{index}", width, width if index else 80, 3)
    yield from layer("f0_predictor.classifier", 1, width)
    yield from layer("m_source.l_linear", 1, 9)
    yield from normalised("conv_pre", width, 80, 7)
    yield from normalised("conv_post", 18, width // 4, 7)
    for stage, channels in enumerate((width // 2, width // 4)):
        yield from normalised(f"ups.{stage}", 2 * channels, channels, 16, bias=channels)
        yield from layer(f"source_downs.{stage}", channels, 18, 1 if stage else 16)
        blocks = {f"resblocks.{3 * stage + i}": kernel for i, kernel in enumerate((3, 7, 11))}
        for at, kernel in (blocks | {f"source_resblocks.{stage}": 11 if stage else 7}).items():
            for name in (f"{half}.{m}" for half in (1, 2) for m in range(3)):
                yield f"{at}.activations{name}.alpha", (channels,)
                yield from normalised(f"{at}.convs{name}", channels, channels, kernel)


def random_tensors(shapes: Shapes, seed: int = 0) -> dict[str, torch.Tensor]:
    """At scales that keep activations near 1, with a pitch that is voiced at times."""
    generator, state = torch.Generator().manual_seed(seed), {}
    for name, shape in shapes:
        values = torch.randn(shape, generator=generator)
        if name.endswith((".alpha", ".weight_g")) or (len(shape) == 1 and name.endswith(".weight")):
            state[name] = (1 + values / 10) * (0.5 if name.endswith("_g") and "f0" not in name else 1)
        else:
            state[name] = values / (10 if len(shape) == 1 else values[0].numel() ** 0.5)
        state[name] *= 300 if name == "f0_predictor.classifier.weight" else 1
    return state


def write_lm(folder: Path, duplex: bool = True) -> Path:
    folder.mkdir(parents=True)
    pieces = [bytes([byte]) for byte in range(256)] + MERGES
    names = ["<|endoftext|>", "<|user|>", "<|assistant|>", *(f"<|audio_{k}|>" for k in range(CODES - 1))]
    added = dict(enumerate(names + ["[SILENCE]", "[PAD]", "[EPAD]"] * duplex, len(pieces)))
    lines = (f"{base64.b64encode(piece).decode()} {rank}\n" for rank, piece in enumerate(pieces))
    (folder / "tokenizer.model").write_text("".join(lines))
    (folder / "modeling_chatglm.py").write_text("raise SystemExit('remote code ran')")
    state = {name: tensor.bfloat16() for name, tensor in random_tensors(lm_shapes(TINY_LM)).items()}
    places = {name: f"model-0000{1 + index % 2}-of-00002.safetensors" for index, name in enumerate(state)}
    for shard in set(places.values()):
        save_file({name: state[name] for name in state if places[name] == shard}, folder / shard)
    for name, content in {
        "config.json": TINY_LM,
        "tokenizer_config.json": {"added_tokens_decoder": {key: {"content": name} for key, name in added.items()}},
        "added_tokens.json": {name: number for number, name in added.items()},
        "model.safetensors.index.json": {"weight_map": places},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def write_tokenizer(folder: Path) -> Path:
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(TINY_TOKENIZER | {"quantize_vocab_size": CODES}))
    (folder / "preprocessor_config.json").write_text(json.dumps({"feature_size": 128, "sampling_rate": 16000}))
    save_file(random_tensors(tokenizer_shapes(16, 2, CODES)), folder / "model.safetensors")
    return folder


def write_decoder(folder: Path) -> Path:
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(TINY_DECODER.format(trap=folder / "executed"))
    torch.save(random_tensors(flow_shapes(16, 1, 1, 1, CODES)), folder / "flow.pt")
    torch.save(random_tensors(hift_shapes(16)), folder / "hift.pt")
    return folder


def write_release(root: Path, duplex: bool = True) -> Path:
    """The three folders side by side, as BayLing-Duplex's instructions have them. Returns the LM's."""
    write_tokenizer(root / "speech_tokenizer")
    write_decoder(root / "speech_decoder")
    return write_lm(root / "bayling_duplex_model", duplex)
