"""A larger model behind the small one: any OpenAI-compatible chat server, asked off the clock."""

import asyncio
import json
import logging
import os
import re
import threading
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cache
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json, to_json

from bothways.tools.speakable import Speakable
from bothways.tools.tool import Tool

Message = dict[str, Any]

FIRST_TOKEN_S = 20.0
STALL_S = 10.0
ROUND_S = 90.0
MOST_ROUNDS = 5
MOST_REQUESTS = 8
"""Tool calls in one round."""
LONGEST_ANSWER = 180
"""Words after which an answer ends with its sentence, or at the latest 40 words on."""
LONGEST_OUTPUT = 8000
"""Characters of a tool's output that the back end reads."""
SPOKEN = (
    "You are a voice assistant, and all that you write is spoken aloud. Answer in one to three short, plain sentences, "
    "unless you are asked for more. Use no markdown, lists, code, links or emoji. The user's words were transcribed "
    "from speech and may be misheard. Never say that something was done unless a tool's result says so."
)
_SENT_HEADERS = ("accept", "authorization", "content-type", "user-agent")
_log = logging.getLogger(__name__)


class BackendError(ValueError):
    """Its text is fit to be spoken, and holds nothing that the server sent."""


@dataclass(frozen=True)
class Request:
    """A tool call that the back end wants. The tool exists, and the arguments fit its schema."""

    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Completion:
    text: str
    requests: list[Request]
    refused: list[str]
    """What was wrong with each of its other tool calls."""


@dataclass
class _Written:
    """A tool call as the server wrote it."""

    name: str = ""
    arguments: str = ""

    def request(self, request_id: str, tools: Sequence[Tool]) -> Request:
        tool = next((tool for tool in tools if _wire_name(tool) == self.name), None)
        if not tool:
            raise ValueError(f"there is no tool named {self.name[:64]!r}")
        try:
            arguments = from_json(self.arguments or "{}", allow_inf_nan=False)
        except ValueError as error:
            raise ValueError(f"the arguments are not valid JSON: {error}") from None
        if not isinstance(arguments, dict):
            raise ValueError("the arguments must be a JSON object")
        required = tool.parameters.get("required", [])
        arguments = {name: value for name, value in arguments.items() if value is not None or name in required}
        replace(tool, function=None).run(arguments)  # With no function, this only checks the arguments.
        return Request(request_id, tool.name, arguments)


class Backend:
    """Shared by any number of calls. With no `model`, the first that the server lists is used.

    The key is `key` or BOTHWAYS_BACKEND_KEY; nothing from the OPENAI_ variables is sent. With `everything`, a call
    hands over every answer of substance, and not only the hard ones.
    """

    def __init__(self, url: str, model: str | None = None, key: str | None = None, everything: bool = False) -> None:
        address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("the back end must be an address such as http://localhost:11434/v1")
        self._key = (key or os.environ.get("BOTHWAYS_BACKEND_KEY", "")).strip() or "no-key"
        if not (self._key.isascii() and self._key.isprintable()):
            raise ValueError("the back end's key must be printable ASCII")
        self.model, self.everything = model, everything

        import openai

        client = openai.AsyncOpenAI(
            base_url=address._replace(
                path=address.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
            ).geturl(),
            api_key=self._key,
            default_headers={"Authorization": f"Bearer {self._key}"},
            max_retries=0,
        )
        unsent: Any = {name: openai.omit for name in client.default_headers if name.lower() not in _SENT_HEADERS}
        client = client.with_options(default_headers=unsent)
        # These import much of the SDK, which must not happen during a call.
        self._chat, self._models = client.chat.completions, client.models

    def ask(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> "Answer":
        """Begin a spoken answer to the chat so far. System messages are added to the prompt for speech."""
        rules = [message["content"] for message in messages if message["role"] == "system"]
        turns = [message for message in messages if message["role"] != "system"]
        return Answer(self, [{"role": "system", "content": "\n\n".join([SPOKEN, *rules])}, *turns], tools)

    def complete(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> Completion:
        """One round, with no prompt added and the text as it was written. It blocks, and raises `BackendError`."""

        async def gather() -> Completion:
            written: list[_Written] = []
            completion = Completion("".join([text async for text in self._stream(messages, tools, written)]), [], [])
            for number, call in enumerate(written):
                try:
                    completion.requests.append(call.request(_id(0, number), tools))
                except ValueError as error:
                    completion.refused.append(str(error))
            return completion

        return asyncio.run_coroutine_threadsafe(gather(), _loop()).result()

    async def _stream(
        self, messages: Sequence[Message], tools: Sequence[Tool], written: list[_Written]
    ) -> AsyncGenerator[str, None]:
        """One round's text. Its tool calls are added to `written`."""
        now, began = asyncio.get_running_loop().time, False
        latest = now() + ROUND_S
        calls: dict[int, tuple[str | None, _Written]] = {}
        try:
            async with asyncio.timeout(FIRST_TOKEN_S) as limit, await self._open(messages, tools) as stream:
                async for chunk in stream:
                    for delta in (choice.delta for choice in chunk.choices or () if choice.delta):
                        # Reasoning comes in fields that differ by server. It is a sign of life, and no more.
                        if delta.content or delta.tool_calls or any((delta.model_extra or {}).values()):
                            began = True
                            limit.reschedule(min(now() + STALL_S, latest))
                        for part in delta.tool_calls or ():
                            # Some servers give every call the same index.
                            if part.index not in calls or (part.id and part.id != calls[part.index][0]):
                                written.append(_Written())
                                calls[part.index] = part.id, written[-1]
                            if part.function:
                                call = calls[part.index][1]
                                call.name = part.function.name or call.name
                                call.arguments += part.function.arguments or ""
                        if text := delta.content or delta.refusal:
                            yield text
        except Exception as error:
            detail = f"{type(error).__name__} {error}".replace(self._key, "...")
            _log.warning("The back end failed: %r", detail[:300].strip())
            raise BackendError(_reason(error, began)) from None

    async def _open(self, messages: Any, tools: Sequence[Tool]) -> Any:
        if not self.model:
            if not (listed := (await self._models.list()).data):
                raise BackendError("the back end has no model")
            self.model = listed[0].id
        functions = [{"name": _wire_name(t), "description": t.description, "parameters": t.parameters} for t in tools]
        offer: Any = {"tools": [{"type": "function", "function": function} for function in functions]} if tools else {}
        return await self._chat.create(model=self.model, messages=messages, stream=True, **offer)


class Answer:
    """Made by `Backend.ask`, and used from one thread. Only `wait` blocks."""

    def __init__(self, backend: Backend, messages: list[Message], tools: Sequence[Tool]) -> None:
        self.done = False
        """Nothing more will come. Read it before `take_text`, or the last words may arrive between the two."""
        self.error: str | None = None
        """Why it ended early, which may be after some text."""
        self._backend, self._messages, self._tools = backend, messages, tools
        self._speakable = Speakable()
        self._text: SimpleQueue[str] = SimpleQueue()
        self._requests: list[Request] = []
        self._owed: dict[str, Message] = {}
        self._rounds = 0
        self._lock, self._idle = threading.Lock(), threading.Event()
        self._task = asyncio.run_coroutine_threadsafe(self._run(), _loop())

    def take_text(self) -> str:
        """The whole words that are new. Joined as they are, the pieces make the answer."""
        return "".join(self._text.get() for _ in range(self._text.qsize()))

    def take_requests(self) -> list[Request]:
        with self._lock:
            requests, self._requests = self._requests, []
        return requests

    def give(self, request_id: str, output: Any) -> None:
        """Hand in a request's output. With the last one, the back end is asked again. After `cancel` it is ignored."""
        with self._lock:
            if self.done:
                return
            if request_id not in self._owed:
                raise ValueError(f"no open request has the id {request_id[:64]!r}")
            self._owed.pop(request_id)["content"] = _content(output)
            if not self._owed:
                self._idle.clear()
                self._task = asyncio.run_coroutine_threadsafe(self._run(), _loop())

    def cancel(self) -> None:
        """Close the stream, and drop what has not been taken."""
        self._end(None)
        self._task.cancel()
        self.take_text()
        self.take_requests()

    def wait(self) -> None:
        """Until it is done, or waits for the output of a request."""
        self._idle.wait()

    async def _run(self) -> None:
        try:
            while written := await self._round():
                if self._rounds == MOST_ROUNDS:
                    raise BackendError("the back end took too many steps")
                if self._request(written):
                    return
            self._end(None if self._speakable.words else "the back end gave no answer")
        except Exception as error:
            self._end(_reason(error, began=True))

    async def _round(self) -> list[_Written]:
        written: list[_Written] = []
        content = ""
        self._rounds += 1
        async with aclosing(self._backend._stream(self._messages, self._tools, written)) as stream:
            async for text in stream:
                content += text
                for piece in re.findall(r"\s*\S+|\s+", text):
                    if not self._say(self._speakable.push(piece)):
                        return []
        self._say(self._speakable.end())
        self._messages.append({"role": "assistant", "content": content})
        return written

    def _say(self, words: str) -> bool:
        """Whether there is room for more."""
        with self._lock:
            if words and not self.done:
                self._text.put(words)
        return self._speakable.words < LONGEST_ANSWER + (0 if words.endswith(tuple(".!?")) else 40)

    def _request(self, written: list[_Written]) -> bool:
        """Offer the calls that can run, and answer the others with what is wrong. Returns whether any can."""
        calls = self._messages[-1]["tool_calls"] = []
        requests, owed = [], {}
        for number, call in enumerate(written):
            request_id, arguments = _id(self._rounds, number), {}
            self._messages.append(result := {"role": "tool", "tool_call_id": request_id})
            try:
                if number >= MOST_REQUESTS:
                    raise ValueError(f"at most {MOST_REQUESTS} calls can be made at once")
                requests.append(call.request(request_id, self._tools))
                arguments, owed[request_id] = requests[-1].arguments, result
            except ValueError as error:
                result["content"] = _content({"error": str(error)})
            # Servers refuse a history that holds broken JSON, even their own.
            function = {"name": call.name, "arguments": json.dumps(arguments)}
            calls.append({"id": request_id, "type": "function", "function": function})
        with self._lock:
            if requests and not self.done:
                self._requests, self._owed = requests, owed
                self._idle.set()
        return bool(requests)

    def _end(self, error: str | None) -> None:
        with self._lock:
            if not self.done:
                self.error, self.done = error, True
                self._idle.set()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="backend", daemon=True).start()
    return loop


def _id(round_number: int, number: int) -> str:
    """Nine letters and digits, which is all that some servers take. Their own ids may be missing or repeated."""
    return f"ask{round_number:02}{number:04}"


def _wire_name(tool: Tool) -> str:
    return tool.name.replace(".", "-")


def _content(output: Any) -> str:
    return (output if isinstance(output, str) else to_json(output, fallback=str).decode())[:LONGEST_OUTPUT]


def _reason(error: Exception, began: bool) -> str:
    import openai

    if isinstance(error, BackendError):
        return str(error)
    if isinstance(error, TimeoutError | openai.APITimeoutError):
        return "the back end stopped answering" if began else "the back end took too long"
    if isinstance(error, openai.APIConnectionError):
        return "the back end stopped answering" if began else "the back end cannot be reached"
    if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
        return "the back end did not accept the key"
    if isinstance(error, openai.APIStatusError):
        return f"the back end gave error {error.status_code}"
    return "the back end gave a broken answer"
