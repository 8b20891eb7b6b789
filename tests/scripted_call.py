"""A model with no networks, for tests of the server. It hears loudness as words, and speaks a tone."""

import base64
import json
from collections import deque
from itertools import count

import numpy as np

from bothways.audio import as_int16
from bothways.batching import Batched
from bothways.clock import EAR_RATE, VOICE_RATE
from bothways.engine.floor import Floor
from bothways.server.service import Limits, Service

WEATHER = {
    "type": "function",
    "name": "get_weather",
    "description": "Get the weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def tone(seconds, hertz=440, rate=VOICE_RATE, start=0):
    return (0.3 * np.sin(2 * np.pi * hertz * (start + np.arange(round(seconds * rate))) / rate)).astype(np.float32)


def pitch(sound, rate):
    return np.abs(np.fft.rfft(sound)).argmax() * rate / len(sound)


def encoded(sound):
    return base64.b64encode(sound if isinstance(sound, bytes) else as_int16(sound).tobytes()).decode()


def samples(deltas):
    return np.frombuffer(b"".join(map(base64.b64decode, deltas)), "<i2") / 32768


class ScriptedModel:
    """`on_block` is called in its one network with the batch of calls."""

    tools = None

    def __init__(self, block_s=0.16, reply_blocks=4, on_block=lambda calls: None):
        self.block_s, self.reply_blocks, self.on_block = block_s, reply_blocks, on_block
        self.voices, self.calls = {"first": None, "second": None}, []
        self.network = Batched(lambda calls: self.on_block(calls) or calls)

    def call(self, **options):
        self.calls.append(ScriptedCall(self, options))
        return self.calls[-1]


class ScriptedCall:
    """It names the pitch that it heard. Two loud blocks interrupt it, and with tools it first asks for the weather."""

    home = None

    def __init__(self, model, options):
        self.model, self.block_s, self.options, self.floor = model, model.block_s, {}, Floor()
        self.blocks, self.hearing, self.closed, self.told, self.heard = 0, "", False, [], []
        self._loud, self._left, self._wants, self._open, self._ids = 0, 0, deque(), set(), count(1)
        self.cancel, self.respond, self.release = self.floor.cancel, self.floor.respond, self.floor.release
        self.say = self.floor.say
        self.update(**options)

    @property
    def speaking(self):
        return self.floor.current is not None

    def update(self, **options):
        if len(options.get("instructions", "")) > 5000:
            raise ValueError("the instructions are too long")
        self.options |= options
        self.floor.use_button(self.options["push_to_talk"])

    def press(self, interrupt=True):
        self.floor.press(interrupt)

    def type(self, text):
        self.told.append(("typed", text))
        self._wants.append("answer")

    def prompt(self, text):
        self.told.append(("prompt", text))
        self._wants.append("speak")

    def inform(self, text):
        self.told.append(("context", text))

    def instruct(self, text):
        self.told.append(("rule", text))

    def recall(self, role, text):
        self.told.append((role, text))

    def resolve(self, call_id, output):
        if call_id not in self._open:
            raise ValueError("no open call has that id")
        self._open.remove(call_id)
        self.told.append(("result", output))
        self._wants.append("speak")

    def truncate(self, reply_id, seconds):
        turn = self.floor.find(reply_id)
        turn.stop, turn.words = "cancelled", [word for word in turn.words if word[1] < seconds]
        return turn.text

    def close(self):
        self.closed = True
        return []

    def stream(self, audio):
        assert len(audio) == round(self.block_s * EAR_RATE)
        self.model.network(self)
        self.heard.append(audio)
        self.blocks += 1
        yield from self._listen(audio * (not self.floor.is_muted))
        yield from self._decide()
        if not (turn := self.floor.current):
            yield np.zeros(round(self.block_s * VOICE_RATE), np.float32)
            return
        yield tone(self.block_s, start=len(turn.words) * round(self.block_s * VOICE_RATE))
        turn.words.append((word := turn.script or f"word{len(turn.words)}", len(turn.words) * self.block_s))
        yield self._event("said", text=word)
        if len(turn.words) == (1 if turn.script else self.model.reply_blocks):
            yield self._end("done")

    def _listen(self, audio):
        floor = self.floor
        self._loud = self._loud + 1 if np.abs(audio).max() > 0.1 else 0
        if self._loud:
            self.hearing = self.hearing or f"{round(pitch(audio, EAR_RATE), -2):.0f} hertz"
        elif not floor.pressed:
            text, then, self.hearing, floor.released = self.hearing, floor.released or "respond", "", None
            if text and then != "discard":
                yield self._event("heard", text=text, start=0, end=round((self.blocks - 1) * self.block_s, 3))
                if then == "respond" and not self.speaking:
                    self._wants.append("answer")

    def _decide(self):
        floor = self.floor
        if turn := floor.current:
            if turn.stop or (self._loud > 1 and turn.interruptible):
                yield self._end(turn.stop or "interrupted")
        elif (self._wants or floor.queue) and not self.hearing and not floor.pressed:
            if not floor.queue and self._wants.popleft() == "answer" and self.options["tools"]:
                self._open.add(call_id := f"call_{next(self._ids)}")
                yield self._event("call", id=call_id, name="get_weather", arguments={"city": "paris"})
            else:
                yield self._event("reply", id=floor.begin(bool(floor.queue), 0).id, status="started")

    def _end(self, status):
        turn, self.floor.current = self.floor.current, None
        return self._event("reply", id=turn.id, status=status, text=turn.text)

    def _event(self, kind, **fields):
        return {"t": round(self.blocks * self.block_s, 3), "type": kind, **fields}


class Client:
    """A session on a clock that moves only when told to. Each event is kept with `at`, when it was sent."""

    def __init__(self, kind, model=None, **limits):
        self.model, self.now, self.events, self.close_code = model or ScriptedModel(), 0.0, [], None
        self.session = kind(Service(self.model, limits=Limits(**limits)), self._sent, lambda: self.now)
        self.session.greet()

    @property
    def call(self):
        return self.model.calls[-1]

    def raw(self, message):
        """Returns the events that are sent before any time passes."""
        seen = len(self.events)
        self.session.post(self.session.parse(message))
        self.wait(0)
        return self.events[seen:]

    def send(self, kind, /, **fields):
        return self.raw(json.dumps({"type": kind, **fields}))

    def append(self, sound):
        prefix = "session.input_audio" if self.session.PROTOCOL == "live" else "input_audio_buffer"
        return self.send(f"{prefix}.append", audio=encoded(sound))

    def stream(self, sound, piece=960):
        """As a microphone would."""
        for at in range(0, len(sound), piece):
            self.wait(piece / VOICE_RATE)
            self.append(sound[at : at + piece])

    def wait(self, seconds):
        until = self.now + seconds
        while not self.session.closed and (at := self.session.ready_at(True)) <= max(until, self.now):
            self.now = max(self.now, at)
            self.session.turn()
        self.now = max(self.now, until)

    def of(self, *kinds):
        return [event for event in self.events if event["type"] in kinds]

    def _sent(self, message):
        if isinstance(message, int):
            self.close_code = message
        else:
            self.events.append(json.loads(message) | {"at": self.now})
