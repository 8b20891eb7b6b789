"""OpenAI's Realtime protocol, which cuts the model's one timeline into turns of the user and responses."""

from collections import deque
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from bothways.clock import EAR_RATE, Audio
from bothways.engine.call import Event
from bothways.engine.floor import REMEMBERED, Release
from bothways.server import protocol, wrappers
from bothways.server import realtime_events as events
from bothways.server.protocol import CallOutput, Message, Refusal, Reply, new_id
from bothways.server.responses import Items, Response
from bothways.server.session import Reason, Session

GRACE_MS = 1200
"""After text or a result, `response.create` leaves the model this long to answer, or to call a tool, by itself."""
GIVE_UP_MS = 5000
HELD_S = 10
"""In manual turns, this much of the audio that comes during a response is kept for the next turn."""
GREETING = "Greet the user."


class Realtime(Session):
    PROTOCOL, CAUSE = "realtime", "event_id"
    EVENTS = TypeAdapter(Annotated[events.ClientEvent, Field(discriminator="type")])

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._config, self._items = events.Config(), Items(self.emit)
        self._response: Response | None = None
        self._asked_ms: int | None = None
        """When the client asked for the open response, if it did."""
        self._next: events.Wishes | None = None
        """A request that came while the model was replying by itself."""
        self._replies: deque[tuple[str, str]] = deque(maxlen=REMEMBERED)
        """Each message's id, with the engine's for the same reply."""
        self._typed = ""
        """The user's last text. It is a question if `response.create` follows, and history if anything else does."""
        self._is_owed = self._is_answered = self._has_spoken = False
        """The model has been told something to reply to; it has replied to that unasked; there has been a turn."""
        self._user_item: str | None = None
        """The user's turn that has been announced, and has no transcript yet."""
        self._is_user_speaking = self._has_audio = self._is_pressed = False
        self._held, self._pending = np.zeros(0, np.float32), 0
        """Audio that waits for the responses to end, and how many of those wait behind audio themselves."""

    def greet(self) -> None:
        self.emit("session.created", session=self._described())

    def notify(self, code: str, message: str) -> None:
        """The protocol has no such event, and Pipecat hangs up on an error."""
        self.emit("bothways.info", code=code, message=message)

    def _handle(self, event: events.ClientEvent) -> None:
        if isinstance(event, events.Configure):
            self._apply(protocol.merged(self._config, event.session))
            return self.emit("session.updated", session=self._described())
        if not self._open:
            self._apply(self._config)
        match event:
            case events.Append():
                self._append(self._decoder.push(event.audio))
            case events.Buffer(type="input_audio_buffer.commit"):
                self._commit()
            case events.Buffer():
                self.line.clear()
                self._held, self._has_audio = self._held[:0], False
                self._release("discard")
                self.emit("input_audio_buffer.cleared")
            case events.Create():
                self._create(event.item)
            case events.Truncate():
                self._truncate(event.item_id, event.audio_end_ms)
                self.emit("conversation.item.truncated", **event.model_dump(exclude={"type"}))
            case events.Lookup(type="conversation.item.delete"):
                with suppress(ValueError):
                    self._truncate(event.item_id, 0)
                self._items.by_id.pop(event.item_id, None)
                self.emit("conversation.item.deleted", item_id=event.item_id)
            case events.Lookup():
                if event.item_id not in self._items.by_id:
                    raise Refusal("item_retrieve_invalid_item_id", "no recent item has that id", "item_id")
                self.emit("conversation.item.retrieved", item=self._items.by_id[event.item_id])
            case events.Respond():
                self._request(event.response or events.Wishes())
            case events.Cancel():
                if not self._response or event.response_id not in (None, self._response.id):
                    raise Refusal("response_cancel_not_active", "Cancellation failed: no such response is active")
                self.call.cancel()
                self._is_owed = False
                self._end_response("client_cancelled")
            case protocol.Say():
                self._release("keep")
                self._say(event)

    # Settings.

    def _apply(self, config: events.Config) -> None:
        detection = config.audio.input.turn_detection
        is_manual = not detection or detection.create_response is False
        self._configure(
            config,
            (config.audio.input.format, config.audio.output.format),
            config.tools,
            config.tool_choice,
            instructions=config.instructions or "",
            eagerness=detection.eagerness if detection and detection.eagerness in ("low", "high") else "medium",
            voice=self.service.voice(config.audio.output.voice_name),
            push_to_talk=is_manual,
        )
        self._config, self._is_pressed = config, self._is_pressed and is_manual

    def _described(self) -> Reply:
        described = self._config.model_dump()
        described["audio"]["output"]["voice"] = self.service.voice(self._config.audio.output.voice_name)
        return described | {"id": self.id, "object": "realtime.session", "expires_at": self._expires_at}

    @property
    def _is_manual(self) -> bool:
        return bool(self._options["push_to_talk"])

    # The user's audio.

    def _append(self, audio: Audio) -> None:
        self._has_audio = self._has_audio or bool(len(audio))
        if not self._is_manual:
            return self._hear(audio)
        # A pressed button keeps the model from replying, and some clients never stop sending.
        self._held = np.concatenate([self._held[-HELD_S * EAR_RATE :], audio])
        if not (self._response or self._pending or self.call.speaking):
            self._press()

    def _press(self) -> None:
        audio, self._held = self._held, self._held[:0]
        if len(audio) and not self._is_pressed:
            self._after_audio(partial(self.call.press, interrupt=False))
            self._is_pressed = True
        self._hear(audio)

    def _release(self, then: Release) -> None:
        if self._is_pressed:
            self.line.flush(self.clock())
            self._after_audio(partial(self.call.release, then))
            self._is_pressed = False

    def _commit(self) -> None:
        if not self._has_audio:
            raise Refusal("input_audio_buffer_commit_empty", "no audio has come since the last commit")
        self._has_audio = False
        if self._is_manual:
            self._press()
            self._release("keep")
        self.line.flush(self.clock())
        self._after_audio(self._end_user_turn)

    def _begin_user_turn(self) -> None:
        if not self._is_manual and not self._is_user_speaking:
            self._is_user_speaking, self._user_item = True, new_id("item")
            self._keep_typed()
            self.emit("input_audio_buffer.speech_started", item_id=self._user_item, audio_start_ms=self._now_ms)

    def _stop_speech(self) -> None:
        if self._is_user_speaking:
            self._is_user_speaking = False
            self.emit("input_audio_buffer.speech_stopped", item_id=self._user_item, audio_end_ms=self._now_ms)

    def _end_user_turn(self) -> None:
        item_id = self._user_item = self._user_item if self._is_user_speaking and self._user_item else new_id("item")
        self._stop_speech()
        self._has_spoken, self._is_answered = True, False
        self.emit("input_audio_buffer.committed", item_id=item_id, previous_item_id=self._items.last)
        content = [{"type": "input_audio", "transcript": None}]
        self._items.add({"id": item_id, "type": "message", "role": "user", "status": "completed", "content": content})

    def _transcribe(self, heard: Event) -> None:
        if self._is_user_speaking or self._user_item not in self._items.by_id:
            self._end_user_turn()
        item, self._user_item = self._items.by_id[str(self._user_item)], None
        item["content"][0]["transcript"] = text = heard["text"]
        usage = {"type": "duration", "seconds": round(heard.get("end", 0) - heard.get("start", 0), 3)}
        kind, place = "conversation.item.input_audio_transcription", {"item_id": item["id"], "content_index": 0}
        self.emit(f"{kind}.delta", **place, delta=text)
        self.emit(f"{kind}.completed", **place, transcript=text, usage=usage)

    # The client's items.

    def _create(self, item: Message | CallOutput | events.PastCall) -> None:
        if item.id in self._items.by_id:
            raise Refusal("item_create_duplicate_item_id", "an item has that id already", "item.id")
        # LiveKit edits an item by deleting it and making it again, and the model has heard it once.
        if not self._items.has_had(item.id):
            if isinstance(item, CallOutput):
                self._resolve(item)
            elif isinstance(item, Message):
                for message in wrappers.history(item):
                    self._tell(message)
        self._items.add(item.model_dump() | {"id": item.id or new_id("item"), "status": "completed"})

    def _resolve(self, item: CallOutput) -> None:
        try:
            self.call.resolve(item.call_id, item.value)
        except ValueError:
            if all(known.get("call_id") != item.call_id for known in self._items.by_id.values()):
                raise
            self.call.inform(item.output[:500])  # It is history, or too late to be the call's result.
        self._is_owed, self._is_answered = True, False

    def _tell(self, message: Message) -> None:
        self._keep_typed()
        self._is_answered = False
        if message.role == "user":
            self._typed = message.text
        elif message.role != "assistant" and self._has_spoken:
            self.call.inform(message.text)
        else:
            self._remember(message)
        self._has_spoken = self._has_spoken or message.role in ("user", "assistant")

    def _keep_typed(self) -> None:
        if self._typed:
            self.call.recall("user", self._typed)
            self._typed = ""

    def _truncate(self, item_id: str, heard_ms: int) -> None:
        if not (reply_id := dict(self._replies).get(item_id)):
            raise Refusal("item_truncate_invalid_item_id", "no recent reply has that id", "item_id")
        heard = self.call.truncate(reply_id, heard_ms / 1000)
        if self._response and self._response.message and self._response.message["id"] == item_id:
            self._end_response("client_cancelled")
        for part in self._items.by_id.get(item_id, {}).get("content", ()):
            part["transcript" if "transcript" in part else "text"] = heard

    # Responses.

    def _request(self, wishes: events.Wishes) -> None:
        def in_its_place() -> None:
            self._pending -= 1
            self._respond(wishes)

        self._release("keep")
        self._after_audio(in_its_place)
        self._pending += 1

    def _respond(self, wishes: events.Wishes) -> None:
        if self._response:
            if self._asked_ms is not None or self._next:
                raise Refusal("conversation_already_has_active_response", "a response is in progress")
            self._next, self._is_answered = wishes, True
            return
        # LiveKit repeats the session's instructions before those for this response.
        prompt = (wishes.instructions or "").removeprefix(self._config.instructions or "").strip()
        typed, self._typed = self._typed, ""
        if typed:
            self.call.type(typed)
        if prompt:
            self.call.prompt(prompt)
        elif not (self._has_spoken or self._is_owed or self.call.hearing):
            with suppress(ValueError):  # A model that takes no text is only asked to speak.
                self.call.prompt(GREETING)
                prompt = GREETING
        self._begin_response(wishes)
        self._asked_ms, self._is_owed = self._now_ms, self._is_owed or bool(typed or prompt)
        if self._is_answered and not self._is_owed:
            self._end_response()
        elif not self._is_owed:
            self.call.respond()
        self._is_answered = False

    def _begin_response(self, wishes: events.Wishes) -> Response:
        modalities = wishes.output_modalities or self._config.output_modalities or events.SPOKEN
        self._response = Response(self._items, modalities, wishes.metadata)
        return self._response

    def _end_response(self, cancelled_by: str | None = None) -> None:
        if self._response:
            self._response.close(cancelled_by)
        wishes, self._response, self._asked_ms, self._next = self._next, None, None, None
        if wishes:
            self._attempt(partial(self._respond, wishes), None)

    def _sound(self, sound: Audio) -> None:
        if (response := self._response) and response.message and response.is_spoken:
            self.line.pace(sound, self.clock())
            response.sound(self._encoder.push(sound))

    def _translate(self, event: Event) -> None:
        response = self._response
        match event:
            case {"type": "heard"}:
                self._transcribe(event)
            case {"type": "reply", "status": "started"}:
                self._stop_speech()
                self._is_answered = self._is_owed and self._asked_ms is None
                self._is_owed, self._has_spoken = False, True
                self._replies.append(((response or self._begin_response(events.Wishes())).speak(), event["id"]))
            case {"type": "reply", "status": status} if response and response.message:
                if event["id"] == self._replies[-1][1]:
                    if status == "interrupted":
                        self._begin_user_turn()
                    self._end_response({"interrupted": "turn_detected", "cancelled": "client_cancelled"}.get(status))
            case {"type": "said"} if response and response.message:
                response.words(event["text"])
            case {"type": "call"} if self._has_own_tools:
                (response or self._begin_response(events.Wishes())).call(protocol.function_call(event))

    def _after_block(self) -> None:
        call, response = self.call, self._response
        if response and not response.message:
            waited = self._now_ms - (self._asked_ms or 0)
            if response.output or waited >= GIVE_UP_MS:
                self._end_response()
            elif self._is_owed and waited >= GRACE_MS:
                call.respond()
        # Clients stop their playback at `speech_started`, so a nod during a reply must not cause one.
        if not call.hearing:
            self._stop_speech()
        elif not self._response and not call.speaking:
            self._begin_user_turn()

    def _farewell(self, reason: Reason) -> None:
        if reason == "expired":
            self.error("session_expired", "the session was idle, or open, for too long")
