"""`bothways synth`: the dialogues that the default model is trained on, as files, and with voices if asked."""

import json
import random
from dataclasses import asdict
from pathlib import Path

import numpy as np
from tqdm import trange

from bothways import bases, compiled
from bothways.audio import Resampler, write_wav
from bothways.card import Card
from bothways.clock import EAR_RATE, VOICE_RATE, Audio
from bothways.data.acoustics import Acoustics
from bothways.data.corpus import clips
from bothways.data.mixture import Mixture
from bothways.data.timing import Role, Timeline
from bothways.dialogue import Dialogue, Word
from bothways.layouts.sla import Layout, Settings
from bothways.layouts.vocabulary import Vocabulary
from bothways.voices.piper import PiperVoice, load_voice

USER_VOICE = "en_US-john-medium"


class VoicedTimeline(Timeline):
    """Speaks each utterance whole and cuts pauses into it: two halves spoken apart would each sound finished."""

    def __init__(self, layout: Layout, rng: random.Random, voices: dict[Role, PiperVoice]) -> None:
        super().__init__(layout, rng)
        self._voices = voices
        self._rates = {"user": round(VOICE_RATE * rng.uniform(0.9, 1.3), -2), "assistant": VOICE_RATE}
        """The user's speed and pitch vary with the rate that the sound is taken to have."""
        self._sounds: dict[int, tuple[Word, Audio]] = {}

    def words(self, role: Role, texts: list[str]) -> list[Word]:
        sound, onsets = self._voices[role].speak(" ".join(texts), self._rng.randrange(1 << 30))
        sound = Resampler(int(self._rates[role]), EAR_RATE).push(sound)
        sound = sound[: np.flatnonzero(np.abs(sound) > 0.01).max(initial=0) + 1]
        cuts = [round(start * EAR_RATE * VOICE_RATE / self._rates[role]) for _, start in onsets[1:]]
        words = []
        for (text, _), piece in zip(onsets, np.split(sound, cuts), strict=True):
            words.append(word := Word(text, 0, max(len(piece), 160) / EAR_RATE))
            self._sounds[id(word)] = word, piece
        return words

    def render(self, dialogue: Dialogue, acoustics: Acoustics) -> Audio:
        """Assistant left, user right."""
        stereo = np.zeros((round(dialogue.seconds * EAR_RATE), 2), np.float32)

        def place(channel: int, sound: Audio, start: float, end: float) -> None:
            room = stereo[round(start * EAR_RATE) : round(end * EAR_RATE), channel][: len(sound)]
            room += sound[: len(room)]

        for reply in dialogue.assistant:
            for word in reply.words:
                place(0, self._sounds[id(word)][1], word.start, reply.end)
        for speech in dialogue.user:
            if speech.words and id(speech.words[0]) in self._sounds:
                for word in speech.words:
                    place(1, self._sounds[id(word)][1], word.start, dialogue.seconds)
            else:
                place(1, 0.05 * acoustics.noise(EAR_RATE), speech.start, speech.end)
        stereo[:, 1] = acoustics.degrade(stereo[:, 1], 0.6, 10)
        return stereo / max(1, np.abs(stereo).max())


def synthesise(out: Path, count: int, corpus: Path | None, audio: bool, seed: int) -> None:
    if (out / "dialogues.jsonl").exists():
        raise ValueError(f"{out} already holds dialogues; choose another --out")
    card, mixture = Card(), Mixture(corpus)
    layout = Layout(Vocabulary(bases.transformer(card.backbone).folder() / "tokenizer.json"), Settings())
    names: dict[Role, str] = {"user": USER_VOICE, "assistant": card.voice} if audio else {}
    voices = {role: load_voice(name, compiled.session_options()) for role, name in names.items()}
    acoustics = Acoustics(clips(corpus, "noise") if corpus and audio else [], np.random.default_rng(seed))
    out.mkdir(parents=True, exist_ok=True)
    with (partial := out / "dialogues.partial").open("w", encoding="utf-8") as lines:
        for index in trange(count, desc="dialogues"):
            rng = random.Random(f"synth {seed} {index}")
            timeline = VoicedTimeline(layout, rng, voices) if audio else Timeline(layout, rng)
            dialogue = timeline.build(mixture.script(rng))
            record = asdict(dialogue)
            if isinstance(timeline, VoicedTimeline):
                record["audio"] = f"dialogue-{index:06}.wav"
                write_wav(out / record["audio"], [timeline.render(dialogue, acoustics)], 2, EAR_RATE)
            lines.write(json.dumps(record) + "\n")
    partial.replace(out / "dialogues.jsonl")
