"""A call in the terminal: events as lines of text, and the microphone and speakers as its two ends."""

import json
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue

import numpy as np

from bothways.clock import VOICE_RATE, Audio
from bothways.engine.call import Call, Event


def transcript(events: Iterable[Event]) -> Iterator[str]:
    """Pieces of text to print as they come. Control characters in a tool's output are escaped."""
    last = ""
    for event in events:
        kind = event["type"]
        if kind == "said":
            yield f" {event['text']}" if last == kind else f"\n{event['t']:6.2f}  bothways  {event['text']}"
        elif kind == "heard":
            yield f"\n{event['t']:6.2f}  you       {event['text']}"
        elif kind == "overheard":
            yield f"\n{event['t']:6.2f}  overheard {event['text']}"
        elif kind == "delegation":
            yield f"\n{event['t']:6.2f}  back end  {event.get('error') or event['status']}"
        elif kind in ("call", "held"):
            yield f"\n{event['t']:6.2f}  {kind}      {event['name']} {json.dumps(event['arguments'])}"
        elif kind == "result":
            yield f"\n{event['t']:6.2f}  result    {json.dumps(event['output'])}"
        elif kind != "label":
            continue
        last = kind


def talk(call: Call, show: Callable[[str], None]) -> None:
    """Until interrupted by Ctrl-C."""
    try:
        import sounddevice
    except OSError as error:
        raise ValueError("the microphone needs PortAudio: install libportaudio2, or leave out --mic") from error

    heard: SimpleQueue[Audio] = SimpleQueue()
    spoken: SimpleQueue[Audio] = SimpleQueue()
    frames = VOICE_RATE // 50

    def exchange(microphone: np.ndarray, speaker: np.ndarray, *_: object) -> None:
        heard.put(microphone[:, 0].copy())
        speaker[:, 0] = 0 if spoken.empty() else spoken.get()

    def events() -> Iterator[Event]:
        while True:
            for piece in call.stream(heard.get()):
                if isinstance(piece, dict):
                    yield piece
                elif piece.any():  # Silence is not queued, so no delay outlasts the reply that it arose in.
                    for part in piece.reshape(-1, frames):
                        spoken.put(part)

    try:
        with sounddevice.Stream(VOICE_RATE, frames, channels=1, dtype="float32", latency="low", callback=exchange):
            show("Listening. Ctrl-C ends the call.")
            for text in transcript(events()):
                show(text)
    except sounddevice.PortAudioError as error:
        raise ValueError(f"cannot open the microphone and speakers: {error}") from error
