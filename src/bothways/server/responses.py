"""Realtime's view of a call: a list of items, and one response at a time that adds to it."""

from collections.abc import Callable
from typing import Any

from bothways.server.protocol import NO_TOKENS, Reply, new_id

MOST_ITEMS = 256
"""Older ones can no longer be retrieved."""


class Items:
    def __init__(self, emit: Callable[..., None]) -> None:
        self.emit = emit
        self.by_id: dict[str, Reply] = {}
        self._previous: dict[str, str | None] = {}
        """For each item, even a deleted one, the item before it."""

    def has_had(self, item_id: str | None) -> bool:
        return item_id in self._previous

    @property
    def last(self) -> str | None:
        return next(reversed(self.by_id), None)

    def add(self, item: Reply) -> None:
        """Unless the item is in progress, it is also done."""
        item["object"], self._previous[item["id"]] = "realtime.item", self.last
        self.by_id[item["id"]] = item
        if len(self._previous) > MOST_ITEMS:
            del self._previous[oldest := next(iter(self._previous))]
            self.by_id.pop(oldest, None)
        self.announce("added", item)
        if item["status"] != "in_progress":
            self.announce("done", item)

    def announce(self, state: str, item: Reply) -> None:
        self.emit(f"conversation.item.{state}", previous_item_id=self._previous.get(item["id"]), item=item)


class Response:
    """From `response.created` to `response.done`. It holds at most one spoken message, and any function calls."""

    def __init__(self, items: Items, modalities: list[Any], metadata: Reply | None = None) -> None:
        self._items, self._emit, self.id = items, items.emit, new_id("resp")
        self.is_spoken = "audio" in modalities
        self.output: list[Reply] = []
        self.message: Reply | None = None
        self._fields = {"object": "realtime.response", "output_modalities": modalities, "metadata": metadata}
        self._field = "transcript" if self.is_spoken else "text"
        self._stream = "response.output_audio_transcript" if self.is_spoken else "response.output_text"
        self._part = {"type": "audio" if self.is_spoken else "text", self._field: ""}
        self._place: Reply = {}
        self._describe("created", status="in_progress", status_details=None, usage=None)

    def speak(self) -> str:
        """Begin the message. Returns its id."""
        self.message = {"id": new_id("item"), "type": "message", "role": "assistant", "content": []}
        self._place = self._add(self.message) | {"content_index": 0}
        self._emit("response.content_part.added", **self._place, part=self._part)
        return str(self.message["id"])

    def sound(self, delta: str) -> None:
        self._emit("response.output_audio.delta", **self._place, delta=delta)

    def words(self, text: str) -> None:
        delta = f" {text}" if self._part[self._field] else text
        self._part[self._field] += delta
        self._emit(f"{self._stream}.delta", **self._place, delta=delta)

    def call(self, item: Reply) -> None:
        place = self._add(item) | {"call_id": item["call_id"]}
        self._emit("response.function_call_arguments.delta", **place, delta=item["arguments"])
        self._emit("response.function_call_arguments.done", **place, name=item["name"], arguments=item["arguments"])
        self._finish(item, "completed")

    def close(self, cancelled_by: str | None = None) -> None:
        if self.message:
            if self.is_spoken:
                self._emit("response.output_audio.done", **self._place)
            self._emit(f"{self._stream}.done", **self._place, **{self._field: self._part[self._field]})
            self._emit("response.content_part.done", **self._place, part=self._part)
            self.message["content"] = [self._part | {"type": f"output_{self._part['type']}"}]
            self._finish(self.message, "incomplete" if cancelled_by else "completed")
        details = cancelled_by and {"type": "cancelled", "reason": cancelled_by}
        self._describe("done", status="cancelled" if details else "completed", status_details=details, usage=NO_TOKENS)

    def _add(self, item: Reply) -> Reply:
        item["status"], place = "in_progress", {"response_id": self.id, "output_index": len(self.output)}
        self.output.append(item)
        self._emit("response.output_item.added", **place, item=item)
        self._items.add(item)
        return place | {"item_id": item["id"]}

    def _finish(self, item: Reply, status: str) -> None:
        item["status"] = status
        self._emit("response.output_item.done", response_id=self.id, output_index=self.output.index(item), item=item)
        self._items.announce("done", item)

    def _describe(self, state: str, **fields: Any) -> None:
        self._emit(f"response.{state}", response={"id": self.id, "output": self.output, **self._fields, **fields})
