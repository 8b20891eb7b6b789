"""A call in BayLing's layout, and the parts of its two kinds of model: the small one, and those on GLM-4-Voice."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bothways.backbone.sequence import Input, Runner, Sampling
from bothways.card import BACKBONE, BaylingCard
from bothways.clock import VOICE_RATE, Audio
from bothways.dialogue import NoteKind
from bothways.ears.mimi import load_mimi
from bothways.engine.errands import Event
from bothways.engine.mouths import CodecMouth, PhoneMouth, Spoken
from bothways.engine.parts import Ear, Order, Stage, Text, Vocoder
from bothways.layouts.bayling import Cue, Ids, Layout, Ratio, State
from bothways.layouts.bayling_small import small_ids, small_ratio
from bothways.layouts.vocabulary import Vocabulary
from bothways.voices.phones import SILENT

if TYPE_CHECKING:
    from onnxruntime import SessionOptions

RELEASED_CONTEXT = 4096


class Bayling:
    """Without a `vocoder` it speaks with the call's Piper voice."""

    name, has_tools = "bayling", False

    def __init__(self, card: BaylingCard, ids: Ids, text: Text, vocoder: Vocoder | None = None) -> None:
        self.ratio = ratio = ratio_of(card)
        self.block_s, self.longest_block, self.text, self.vocoder = ratio.block_s, ratio.tokens, text, vocoder
        sampling = Sampling(card.temperature, card.top_p)
        self.layouts = {name: Layout(ids, ratio, sampling, value) for name, value in card.silence_penalty.items()}

    def open(self, stage: Stage) -> "_Script":
        return _Script(self, stage)


class _Script:
    errands, hearing = None, ""

    def __init__(self, order: Bayling, stage: Stage) -> None:
        self._order, self._stage, self._state = order, stage, State.SILENT
        self._mouth: PhoneMouth | CodecMouth | None = None
        self._is_hushed, self._free_at = False, 0.0
        self._sound = np.zeros(0, np.float32)
        """From the start of the next block: what the last reply left over."""

    @property
    def idle(self) -> bool:
        return self._state is State.SILENT

    def step(self, heard: Sequence[Input], block: int) -> Iterator[Audio | Event]:
        order, stream, layout = self._order, self._stage.stream, self._order.layouts[self._stage.eagerness]
        ratio, program = layout.ratio, layout.program(heard, self._state, stream.history[-1:], self._forced(layout.ids))
        chosen = stream.run(lambda so_far: program(so_far) if order.vocoder or len(so_far) < ratio.text else None)
        self._state, cues = layout.read(self._state, chosen[: ratio.text])
        codes = [token - layout.ids.speech.start for token in chosen[ratio.text :]]
        longest = max(
            cues, key=lambda cue: (order.block_s if cue.closes is None else cue.closes) - (cue.opens or 0), default=None
        )
        phones, now = np.full(ratio.speech, SILENT), (block + 1) * order.block_s
        for cue in cues:
            if cue.opens is not None:
                yield from self._open(now, cue)
            if self._mouth:
                spoken = self._mouth.speak(cue, codes if cue is longest else ())
                phones[: len(spoken.codes)] += np.array(spoken.codes, int)
                yield from self._mix(spoken, now)
        if not order.vocoder:
            stream.feed(layout.ids.speech[phone] for phone in phones)
        audio, self._sound = np.split(self._sound, [round(order.block_s * VOICE_RATE)])
        yield audio

    def _forced(self, ids: Ids) -> list[int]:
        """Where the application overrules the backbone."""
        hushed, self._is_hushed, slots = self._is_hushed, False, self._order.ratio.text
        if not self.idle:
            return [ids.epad, *[ids.silence] * slots] if hushed else []
        return [ids.assistant] if self._stage.is_asked else [ids.silence] * slots * self._stage.is_held

    def _open(self, now: float, cue: Cue) -> Iterator[Event]:
        order, stage = self._order, self._stage
        if order.vocoder:
            self._mouth, start = CodecMouth(order.vocoder, stage.seed, order.text, order.block_s), order.vocoder.lag_s
        else:
            assert stage.voice
            self._mouth = PhoneMouth(stage.voice.open(stage.seed, stage.pronunciations), order.text, order.block_s)
            start = cue.opens or 0
        yield stage.event("reply", t=max(now + start, self._free_at), status="started")
        yield stage.event("label", name="response")

    def _mix(self, spoken: Spoken, now: float) -> Iterator[Event]:
        event, audio = self._stage.event, spoken.audio
        self._sound = np.pad(self._sound, (0, max(0, len(audio) - len(self._sound))))
        self._sound[: len(audio)] += audio
        for word, start in spoken.words:
            yield event("said", t=now + start, text=word)
        if spoken.status:
            self._mouth, self._free_at = None, now + len(audio) / VOICE_RATE
            yield event("reply", t=self._free_at, status=spoken.status)
        if spoken.status == "interrupted":
            yield event("label", name="interrupt")

    def pinned(self) -> Sequence[Input]:
        return ()

    def tell(self, kind: NoteKind, text: str) -> None:
        what = {"typed": "typed text", "prompt": "prompts"}.get(kind, kind)
        raise ValueError(f"a model with the bayling layout does not support {what}: it takes only sound")

    def hush(self) -> None:
        self._mouth, self._is_hushed, self._sound, self._free_at = None, True, self._sound[:0], 0.0

    def close(self) -> Iterator[Event]:
        return iter(())


def ratio_of(card: BaylingCard) -> Ratio:
    return Ratio(card.user, card.text, card.user) if card.released else small_ratio(card.user, card.text)


def small_parts(folder: Path, card: BaylingCard, options: "SessionOptions") -> tuple[Ear, Order]:
    vocabulary = Vocabulary(folder / BACKBONE / "tokenizer.json")
    return load_mimi(card.ear, options), Bayling(card, small_ids(vocabulary), vocabulary)


def released_card(model: str | Path) -> BaylingCard:
    return BaylingCard(
        released=str(Path(model).absolute() if Path(model).is_dir() else model), context=RELEASED_CONTEXT
    )


def released_parts(
    card: BaylingCard, trained: Path | None, device: str | None, calls: int
) -> tuple[Runner, Ear, Order]:
    """With `trained`, that checkpoint takes the place of the released language model."""
    from bothways.backbone.torch_runner import TorchRunner
    from bothways.glm import released
    from bothways.glm.text import TextTokenizer

    assert card.released
    if not trained:
        parts = released.Released(card.released, device, calls, card.context)
        return parts.runner, parts.ear, Bayling(card, parts.ids, parts.text, parts.vocoder)
    text = TextTokenizer(card.released)
    ear, vocoder = released.ear(card.released, text, device), released.vocoder(card.released, device, calls)
    return TorchRunner.load(trained, calls, card.context, device), ear, Bayling(card, released.ids(text), text, vocoder)
