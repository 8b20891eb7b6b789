"""A loaded model: the weights that any number of calls share."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from bothways import bases, compiled
from bothways.backbone.onnx_runner import OnnxRunner
from bothways.backbone.runner import Backbone
from bothways.backbone.sequence import Runner
from bothways.card import ADAPTER, BACKBONE, ENDING, TOOLS, BaylingCard, Card, model_folder, read_card
from bothways.clock import BLOCK_S
from bothways.ears.reader import Reader
from bothways.engine.bayling import released_card, released_parts, small_parts
from bothways.engine.call import Call
from bothways.engine.conversation import Conversation
from bothways.engine.drafter import Drafter
from bothways.engine.floor import Floor
from bothways.engine.linear import LinearConversation
from bothways.engine.parts import Ear, Order
from bothways.glm.files import is_released
from bothways.layouts.sla import Layout, Settings
from bothways.layouts.vocabulary import Vocabulary
from bothways.tools.grammar import CallGrammar
from bothways.tools.home import Home
from bothways.tools.shortlist import Shortlist
from bothways.tools.tool import Tool, load_tools
from bothways.voices.piper import PiperVoice, load_voice
from bothways.voices.pronunciations import Pronunciations
from bothways.weights import load_adapter

if TYPE_CHECKING:
    from onnxruntime import SessionOptions

    from bothways.tools.backend import Backend


class Model:
    """One in the folded order, as the default is."""

    block_s = BLOCK_S
    """How often the backbone decides."""

    def __init__(
        self,
        folder: Path,
        threads: int | None = None,
        voices: Sequence[str | Path] = (),
        pronunciations: Pronunciations | None = None,
    ) -> None:
        self.card = card = Card.read(folder)
        self.tools = _taught(folder)
        options = compiled.session_options(threads)
        whisper, language = (bases.transformer(repo).folder() for repo in (card.ear, card.backbone))
        body, ear = compiled.backbone(language, folder / ADAPTER), compiled.ear(whisper, folder / "ear.safetensors")
        with ThreadPoolExecutor() as pool:
            backbone, reader = pool.submit(Backbone, body, options), pool.submit(Reader, ear, options)
            loaded = [load_voice(voice, options) for voice in voices or [card.voice]]
            self.grammar = CallGrammar(language / "tokenizer.json")
        self.backbone, self.reader = backbone.result(), reader.result()
        self.voices = {voice.name: voice for voice in loaded}
        self.voice, self.pronunciations = loaded[0], pronunciations
        self.home_reader = self.reader.expecting(Shortlist(Home(now=datetime.now).tools()).phrases)
        self.voicing = load_adapter(folder / "voicing.safetensors")
        self.ending = load_adapter(folder / ENDING) if card.format > 1 else None
        self.layout = Layout(
            Vocabulary(language / "tokenizer.json"), Settings(card.action_budget, overhears=card.format > 1)
        )
        self.drafter = Drafter(folder / "drafts.npy")

    def call(self, tools: Sequence[Tool] | None = None, **options: Any) -> Call:
        """Open a conversation. `tools` replace the taught ones or the home's, and `options` are those of `Call`."""
        return Call(self, self.tools if tools is None else tools, **options)

    def converse(
        self, home: Home | None, backend: "Backend | None", floor: Floor, **options: Any
    ) -> Conversation | LinearConversation:
        """What stands behind a call."""
        if backend and self.card.format == 1:
            raise ValueError(
                "this model is older than back ends: train it further with `bothways train default --from`"
            )
        return Conversation(self, home, backend, floor, **options)

    def supports(self, control: str) -> bool:
        """Whether this kind of model can honour `tools`, `say`, `recall` and the like."""
        return True

    def require(self, control: str) -> None:
        """Raise ValueError unless it `supports` this."""


class _LackingError(bases.ModelError, AttributeError):
    pass


class LinearModel(Model):
    """One in a paper's own order. `voices` is empty if it speaks through a codec."""

    def __init__(
        self,
        parts: tuple[Runner, Ear, Order],
        context: int,
        voices: Sequence[PiperVoice] = (),
        pronunciations: Pronunciations | None = None,
        tools: list[Tool] | None = None,
    ) -> None:
        self.runner, self.ear, self.order = parts
        self.context, self.block_s = min(context, self.runner.limit), self.order.block_s
        self.voices, self.pronunciations, self.tools = {voice.name: voice for voice in voices}, pronunciations, tools

    def converse(
        self, home: Home | None, backend: "Backend | None", floor: Floor, **options: Any
    ) -> LinearConversation:
        if backend:
            self.require("a back end")
        if options.pop("senses") != "all":
            self.require("senses")
        return LinearConversation(self, home if self.order.has_tools else None, floor, **options)

    def supports(self, control: str) -> bool:
        return {"pronunciations": bool(self.voices), "tools": self.order.has_tools}.get(control, False)

    def require(self, control: str) -> None:
        if not self.supports(control):
            raise ValueError(f"a model with the {self.order.name} layout does not support {control}")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise _LackingError(f"this needs a model of the default's kind: one in a paper's own order has no {name}")


def load(
    model: str | Path = "default",
    threads: int | None = None,
    voice: str | Path | Sequence[str | Path] | None = None,
    pronunciations: str | Path | Mapping[str, str] | None = None,
    device: str | None = None,
    calls: int = 1,
) -> Model:
    """The model that ships with the package, a folder that `train` or `teach` wrote, or the released BayLing-Duplex.

    `voice` is a Piper voice by name or file, or a list of them for calls to choose from, with the default first.
    With a `device`, a model in a paper's own order runs on PyTorch, with room for `calls` at once. The released
    model always does, and by default takes the GPU if there is one.
    """
    voices, folder = [voice] if isinstance(voice, str | Path) else voice or (), model_folder(model)
    if isinstance(pronunciations, str | Path):
        listed = Pronunciations.read(Path(pronunciations))
    else:
        listed = Pronunciations(pronunciations or {})
    card = released_card(model) if is_released(model) else read_card(folder)
    if isinstance(card, Card):
        if device not in (None, "cpu"):
            raise ValueError(f"a model of the default's kind runs on the CPU, not on {device}")
        return Model(folder, threads, voices, listed)
    if isinstance(card, BaylingCard) and card.released:
        if voices or pronunciations:
            raise ValueError(f"{model} speaks with its own voice, so neither a voice nor pronunciations can be given")
        trained = None if is_released(model) else folder / BACKBONE
        return LinearModel(released_parts(card, trained, device, calls), card.context)
    options = compiled.session_options(threads)
    loaded = [load_voice(voice, options) for voice in voices or [card.voice]]
    runner = open_runner(folder / BACKBONE, options, device, calls, card.context)
    if isinstance(card, BaylingCard):
        return LinearModel((runner, *small_parts(folder, card, options)), card.context, loaded, listed)
    from bothways.engine.sla import load_parts

    return LinearModel((runner, *load_parts(folder, card)), card.context, loaded, listed, _taught(folder))


def _taught(folder: Path) -> list[Tool] | None:
    return load_tools(folder / TOOLS) if (folder / TOOLS).exists() else None


def open_runner(checkpoint: Path, options: "SessionOptions", device: str | None, calls: int, limit: int) -> Runner:
    if device is None:
        return OnnxRunner(compiled.backbone(checkpoint, None), options)
    from bothways.backbone.torch_runner import TorchRunner

    return TorchRunner.load(checkpoint, calls, limit, device)
