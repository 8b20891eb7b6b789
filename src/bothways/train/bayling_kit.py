"""What turns sound and text into the tokens of either kind of BayLing model."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from bothways import compiled
from bothways.card import BaylingCard
from bothways.clock import EAR_RATE, Audio
from bothways.dialogue import Reply
from bothways.ears.mimi import FRAME, Mimi, load_mimi
from bothways.engine.bayling import ratio_of
from bothways.engine.parts import Ear
from bothways.layouts.bayling import Layout
from bothways.layouts.bayling_small import ADDED, small_ids
from bothways.layouts.vocabulary import Vocabulary
from bothways.train.bayling_timing import heads
from bothways.train.method import Tokens
from bothways.voices.phones import SILENT
from bothways.voices.piper import PiperVoice, load_voice

_NEAR_SIZE = 64


def tokenise(ear: Ear, layout: Layout, audio: Audio) -> list[int]:
    """A block at a time, as in a call."""
    hearing, size = ear.open(), layout.ratio.user * FRAME
    audio = np.pad(audio, (0, -len(audio) % size))
    return [int(code) for start in range(0, len(audio), size) for code in hearing.hear(audio[start : start + size])]


class SmallKit:
    """Mimi's codes in, and Piper's phones out."""

    quiet: Sequence[int] = (SILENT,)

    def __init__(self, card: BaylingCard, base: Path) -> None:
        self.card, self.text = card, Vocabulary(base / "tokenizer.json")
        self.layout = Layout(ids := small_ids(self.text), ratio_of(card))
        # The takes of a chat follow one another, and have the same replies.
        self.speak = lru_cache(256)(self._speak)
        # Codes that are close in Mimi's codebook sound alike, so their embeddings start close.
        book = self.ear.codebook - self.ear.codebook.mean(0)
        near = book @ np.random.default_rng(0).standard_normal((book.shape[1], _NEAR_SIZE))
        near /= near.std(1, keepdims=True) + 1e-9
        self.tokens = Tokens(
            text=self.text.text_tokens,
            added=ADDED,
            heads=heads(ids, ids.user.stop),
            near=dict(zip(ADDED[-len(ids.user) :], near.round(2).tolist(), strict=False)),
        )

    @cached_property
    def ear(self) -> Mimi:
        return load_mimi(self.card.ear, compiled.session_options())

    @cached_property
    def _voice(self) -> PiperVoice:
        return load_voice(self.card.voice, compiled.session_options())

    def _speak(self, text: str) -> list[int]:
        speech, phones = self._voice.open(0), list[int]()
        speech.write(text)
        speech.end()
        while not speech.done:
            phones += speech.step().tokens
        return phones

    def reply(self, reply: Reply, audio: Audio) -> tuple[str, list[int], bool]:
        """Its text, its codes, and whether they are broken off. Piper speaks it anew, so they never are."""
        text = " ".join(word.text for word in reply.words)
        return text, self.speak(text), False


class ReleasedKit:
    """GLM-4-Voice's speech tokenizer, for both speakers."""

    def __init__(self, card: BaylingCard) -> None:
        from bothways.glm import released
        from bothways.glm.text import TextTokenizer

        assert card.released
        self.card, self.text = card, TextTokenizer(card.released)
        self.layout = Layout(ids := released.ids(self.text), ratio_of(card))
        # The turn-based model lacks three state tokens, which come last.
        added = [] if self.text.duplex else ["[SILENCE]", "[PAD]", "[EPAD]"]
        self.tokens = Tokens(text=self.text.size - len(added), added=added, heads=heads(ids, self.text.size))

    @cached_property
    def ear(self) -> Ear:
        from bothways.glm import released

        assert self.card.released
        return released.ear(self.card.released, self.text)

    @cached_property
    def quiet(self) -> Sequence[int]:
        return tokenise(self.ear, self.layout, np.zeros(4 * EAR_RATE, np.float32))

    def reply(self, reply: Reply, audio: Audio) -> tuple[str, list[int], bool]:
        sound = audio[round(reply.start * EAR_RATE) : round(reply.end * EAR_RATE)]
        codes = tokenise(self.ear, self.layout, sound)[: -(-len(sound) // FRAME)]
        return " ".join(word.text for word in reply.words), codes, reply.stop is not None
