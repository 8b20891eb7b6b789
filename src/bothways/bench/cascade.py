"""The peer: Pipecat's voice-activity and turn detectors at their defaults, before our ear, base model and voice.

It is tuned as far as a cascade goes. The prompt and history are read before the user speaks, Whisper runs beside Smart
Turn as soon as the voice stops, and speech begins with the first words. Pipecat's own pipeline keeps time by the wall
clock, so its default turn strategies are restated here, on the clock of the sound.
"""

import asyncio
from collections.abc import Iterator
from itertools import groupby

import numpy as np
from loguru import logger

from bothways.audio import Resampler, as_int16
from bothways.bench.agents import Agent, Setup, Turn
from bothways.bench.untuned import Untuned
from bothways.clock import EAR_RATE, VOICE_RATE, Audio
from bothways.ears.mel import HOP, log_mel
from bothways.engine.call import Event
from bothways.model import Model
from bothways.voices.speech import Speech

logger.disable("pipecat")

from pipecat.audio.turn.base_turn_analyzer import EndOfTurnState  # noqa: E402
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3  # noqa: E402
from pipecat.audio.vad.silero import SileroVADAnalyzer  # noqa: E402
from pipecat.audio.vad.vad_analyzer import VADState  # noqa: E402

WINDOW_S = 0.032
"""Silero's step."""
WINDOW = round(WINDOW_S * VOICE_RATE)
_LEAD_S = 0.8
"""Sound before the first voiced window that Whisper also gets, unless it has read that already."""
_LONGEST_READING = 9 * EAR_RATE


class Detector:
    """Silero, one window at a time."""

    def __init__(self) -> None:
        self.runner = asyncio.Runner()
        self._vad = SileroVADAnalyzer(sample_rate=EAR_RATE)
        self._vad.set_sample_rate(EAR_RATE)
        self._resampler = Resampler(VOICE_RATE, EAR_RATE)
        self.start_s: float = self._vad.params.start_secs
        self.windows: list[Audio] = []

    def push(self, window: Audio) -> VADState:
        self.windows.append(self._resampler.push(window))
        return self.runner.run(self._vad.analyze_audio(as_int16(self.windows[-1]).tobytes()))

    def close(self) -> None:
        self.runner.run(self._vad.cleanup())
        self.runner.close()


def silences(sound: Audio) -> list[tuple[float, float]]:
    """The start and length of each silence after the first speech. A timer fires in the first that is long enough."""
    detector = Detector()
    states = [detector.push(window) for window in sound[: len(sound) // WINDOW * WINDOW].reshape(-1, WINDOW)]
    detector.close()
    found, at = [], states.index(VADState.SPEAKING) if VADState.SPEAKING in states else len(states)
    for quiet, run in groupby(states[at:], (VADState.STOPPING, VADState.QUIET).__contains__):
        count = len(list(run))
        found += [(at * WINDOW_S, count * WINDOW_S)] * quiet
        at += count
    return found


class Cascade(Agent):
    name = "cascade"
    block = WINDOW
    has_tools = False
    preempts = True

    def __init__(self, model: Model, threads: int | None = None) -> None:
        self.model, self.language = model, Untuned(model.card.backbone, threads)
        self.smart_turn = LocalSmartTurnAnalyzerV3(sample_rate=EAR_RATE)
        self.smart_turn.set_sample_rate(EAR_RATE)

    def open(self, setup: Setup) -> "CascadeLine":
        return CascadeLine(self, setup)


class CascadeLine:
    def __init__(self, cascade: Cascade, setup: Setup) -> None:
        self._parts, self._seed, self._detector = cascade, setup.seed, Detector()
        self._turns: list[Turn] = list(setup.history)
        cascade.language.prepare(self._turns)
        self._patience_s: float = cascade.smart_turn.params.stop_secs
        self._voiced = False
        self._turn_from: int | None = None
        self._voiced_from = self._quiet_from = 0
        self._heard = ""
        self._speech: Speech | None = None
        self._text: Iterator[str] = iter(())
        self._sound = np.zeros(0, np.float32)

    def stream(self, audio: Audio, /) -> Iterator[Audio | Event]:
        state, now = self._detector.push(audio), len(self._detector.windows)
        if state == VADState.SPEAKING and not self._voiced:
            self._voiced, self._voiced_from = True, now - round(self._detector.start_s / WINDOW_S)
            self._turn_from = self._voiced_from if self._turn_from is None else self._turn_from
            if self._speech or len(self._sound):
                yield self._event("label", name="interrupt")
                self._sound = self._sound[:0]
                self._end_reply()
        elif state == VADState.QUIET and self._voiced:
            is_complete = self._detector.runner.run(self._is_complete())
            self._voiced, self._quiet_from = False, now
            if is_complete:
                yield from self._reply()
        elif self._heard and not self._voiced and (now - self._quiet_from) * WINDOW_S >= self._patience_s:
            yield from self._reply()
        if self._speech and not len(self._sound):
            yield from self._speak(self._speech)
        sound, self._sound = self._sound[:WINDOW], self._sound[WINDOW:]
        yield np.pad(sound, (0, WINDOW - len(sound)))

    def close(self) -> list[Event]:
        self._detector.close()
        return []

    def _since(self, window: int, lead_s: float, earliest: int = 0) -> Audio:
        return np.concatenate(self._detector.windows[max(earliest, window - round(lead_s / WINDOW_S)) :])

    async def _is_complete(self) -> bool:
        analyzer = self._parts.smart_turn
        analyzer.clear()
        turn = self._since(self._turn_from or 0, analyzer.params.pre_speech_ms / 1000)
        analyzer.append_audio(as_int16(turn).tobytes(), True)
        reading = asyncio.to_thread(self._read, self._since(self._voiced_from, _LEAD_S, self._quiet_from))
        (state, _), text = await asyncio.gather(analyzer.analyze_end_of_turn(), reading)
        self._heard += text
        return bool(state == EndOfTurnState.COMPLETE)

    def _read(self, sound: Audio) -> str:
        reader, text = self._parts.model.reader, ""
        for part in np.array_split(sound, -(-len(sound) // _LONGEST_READING)):
            text += reader.text(reader.read(reader.encode(log_mel(part[: len(part) // (4 * HOP) * 4 * HOP]))))
        return text

    def _reply(self) -> Iterator[Event]:
        heard, self._heard, self._turn_from = self._heard.strip(), "", None
        if heard:
            self._turns.append(("user", heard))
            self._text, self._speech = (
                self._parts.language.stream(self._turns),
                self._parts.model.voice.open(self._seed),
            )
            yield self._event("heard", text=heard)
            yield self._event("label", name="response")

    def _speak(self, speech: Speech) -> Iterator[Event]:
        while speech.wants_text:
            if (piece := next(self._text, None)) is None:
                speech.end()
            else:
                speech.write(piece)
        sound = speech.step()
        self._sound = sound.audio
        if sound.words:
            yield self._event("said", sound.words[0][1], text=" ".join(word for word, _ in sound.words))
        if speech.done:
            self._end_reply()

    def _end_reply(self) -> None:
        if self._speech and self._speech.said:
            self._turns.append(("assistant", self._speech.said))
        self._speech = None

    def _event(self, kind: str, later_s: float = 0, **fields: object) -> Event:
        return {"t": round(len(self._detector.windows) * WINDOW_S + later_s, 3), "type": kind, **fields}
