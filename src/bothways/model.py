"""A loaded model: the weights that any number of calls share."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from bothways import bases, compiled
from bothways.backbone.runner import Backbone
from bothways.card import ENDING, TOOLS, Card, model_folder
from bothways.ears.reader import Reader
from bothways.engine.call import Call
from bothways.engine.decoder import Drafter
from bothways.layouts.sla import Layout, Settings
from bothways.layouts.vocabulary import Vocabulary
from bothways.tools.grammar import CallGrammar
from bothways.tools.home import Home
from bothways.tools.shortlist import Shortlist
from bothways.tools.tool import Tool, load_tools
from bothways.voices.piper import load_voice
from bothways.voices.pronunciations import Pronunciations
from bothways.weights import load_adapter


class Model:
    def __init__(
        self,
        folder: Path,
        threads: int | None = None,
        voices: Sequence[str | Path] = (),
        pronunciations: Pronunciations | None = None,
    ) -> None:
        self.card = card = Card.read(folder)
        self.tools = load_tools(folder / TOOLS) if (folder / TOOLS).exists() else None
        """Those that it was taught, if any."""
        options = compiled.session_options(threads)
        loaded = [load_voice(voice, options) for voice in voices or [card.voice]]
        self.voices = {voice.name: voice for voice in loaded}
        self.voice, self.pronunciations = loaded[0], pronunciations
        whisper, language = (bases.transformer(repo).folder() for repo in (card.ear, card.backbone))
        self.backbone = Backbone(compiled.backbone(language, folder / "backbone.safetensors"), options)
        self.reader = Reader(compiled.ear(whisper, folder / "ear.safetensors"), options)
        self.home_reader = self.reader.expecting(Shortlist(Home(now=datetime.now).tools()).phrases)
        self.voicing = load_adapter(folder / "voicing.safetensors")
        self.ending = load_adapter(folder / ENDING) if card.format > 1 else None
        self.layout = Layout(
            Vocabulary(language / "tokenizer.json"), Settings(card.action_budget, overhears=card.format > 1)
        )
        self.grammar = CallGrammar(language / "tokenizer.json")
        self.drafter = Drafter(folder / "drafts.npy")

    def call(self, tools: Sequence[Tool] | None = None, **options: Any) -> Call:
        """Open a conversation. `tools` replace the taught ones or the home's, and `options` are those of `Call`."""
        return Call(self, self.tools if tools is None else tools, **options)


def load(
    model: str | Path = "default",
    threads: int | None = None,
    voice: str | Path | Sequence[str | Path] | None = None,
    pronunciations: str | Path | Mapping[str, str] | None = None,
) -> Model:
    """The model that ships with the package, or a folder that `bothways train` or `bothways teach` wrote.

    `voice` is a Piper voice by name or file, or a list of them for calls to choose from, with the default first.
    """
    voices = [voice] if isinstance(voice, str | Path) else voice or ()
    if isinstance(pronunciations, str | Path):
        return Model(model_folder(model), threads, voices, Pronunciations.read(Path(pronunciations)))
    return Model(model_folder(model), threads, voices, Pronunciations(pronunciations or {}))
