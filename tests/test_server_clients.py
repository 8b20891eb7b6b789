"""A spoken conversation, with an interruption and a tool call, through each stock client and each protocol."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
import httpx2
import numpy as np
import pytest
from conftest import quiet
from livekit import agents, rtc
from livekit.agents.voice import io
from livekit.plugins.openai.realtime import GPTLiveModel, RealtimeModel
from openai import AsyncOpenAI
from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.adapters.llm.schemas.tools_schema import ToolsSchema
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.live.llm import OpenAILiveLLMService
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.services.openai.responses.llm import OpenAIResponsesLLMSettings
from pipecat.workers.runner import WorkerRunner
from prometheus_client.parser import text_string_to_metric_families
from scripted_call import WEATHER

from bothways.audio import as_int16

INSTRUCTIONS = "You are a helpful assistant."


@dataclass
class Ears:
    """What the application has been given by its client library."""

    heard: str = ""
    said: str = ""
    loud_s: float = 0
    cities: list = field(default_factory=list)
    errors: list = field(default_factory=list)

    def play(self, pcm):
        sound = np.frombuffer(pcm, "<i2")
        self.loud_s += len(sound) / 24_000 * (sound.max(initial=0) > 1000)

    def weather(self, city):
        self.cities.append(city.lower())
        return {"degrees": 14}

    async def until(self, holds):
        for _ in range(3000):
            assert not self.errors
            if holds():
                return
            await asyncio.sleep(0.05)
        pytest.fail(f"the conversation stalled: {self}")


@asynccontextmanager
async def sdk(url, protocol, ears):
    client, is_live = AsyncOpenAI(base_url=f"{url}/v1", api_key="any"), protocol == "live"

    async def listen():
        async for parsed in connection:
            kind, event = parsed.type, parsed.to_dict(warnings=False)
            inner = event.get("event", event)
            if kind.endswith("output_audio.delta"):
                ears.play(base64.b64decode(event["delta"]))
            elif kind.endswith(("input_transcript.delta", "input_audio_transcription.delta")):
                ears.heard += event["delta"]
            elif kind.endswith("transcript.delta"):
                ears.said += event["delta"]
            elif kind == "error":
                ears.errors.append(event)
            elif inner["type"] == "response.output_item.done" and (item := inner["item"]).get("call_id"):
                output = json.dumps(ears.weather(**json.loads(item["arguments"])))
                items = connection.response.item if is_live else connection.conversation.item
                await items.create(item={"type": "function_call_output", "call_id": item["call_id"], "output": output})
                await connection.response.create()

    async with client.live.connect() if is_live else client.realtime.connect(model="gpt-realtime") as connection:
        if is_live:
            delegation = {"type": "responses", "responses": {"model": "any", "tools": [WEATHER]}}
            session = {"model": "gpt-live-1", "instructions": INSTRUCTIONS, "delegation": delegation}
            await connection.session.start(session=session)
        else:
            session = {"type": "realtime", "instructions": INSTRUCTIONS, "tools": [WEATHER]}
            await connection.session.update(session=session)
        microphone = connection.session.input_audio if is_live else connection.input_audio_buffer
        listener = asyncio.create_task(listen())
        yield lambda pcm: microphone.append(audio=base64.b64encode(pcm).decode())
    await listener


@asynccontextmanager
async def pipecat(url, protocol, ears):
    class Tap(FrameProcessor):
        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if isinstance(frame, frames.OutputAudioRawFrame) and self is speaker:
                ears.play(frame.audio)
            elif isinstance(frame, frames.TTSTextFrame) and self is speaker:
                ears.said += frame.text
            elif isinstance(frame, frames.TranscriptionFrame):
                ears.heard += frame.text
            elif isinstance(frame, frames.ErrorFrame):
                ears.errors.append(frame.error)
            await self.push_frame(frame, direction)

    async def get_weather(call):
        await call.result_callback(ears.weather(**call.arguments))

    address, speaker = url.replace("http", "ws"), Tap()
    if protocol == "live":
        delegation = OpenAILiveLLMService.ResponsesDelegation(OpenAIResponsesLLMSettings(model="any"))
        kind, options = OpenAILiveLLMService, {"base_url": f"{address}/v1/live/sessions", "delegation": delegation}
    else:
        kind, options = OpenAIRealtimeLLMService, {"base_url": f"{address}/v1/realtime"}
    service = kind(api_key="any", settings=kind.Settings(system_instruction=INSTRUCTIONS), **options)
    service.register_function("get_weather", get_weather)
    schema = FunctionSchema("get_weather", WEATHER["description"], WEATHER["parameters"]["properties"], ["city"])
    turns = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    context = LLMContext([*turns, {"role": "developer", "content": "Greet the user."}], ToolsSchema([schema]))
    user, assistant = LLMContextAggregatorPair(context)
    worker = PipelineWorker(Pipeline([user, Tap(), service, speaker, assistant]))
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    try:
        await worker.queue_frame(frames.LLMRunFrame())
        await ears.until(lambda: ears.said.endswith((".", "?", "!")))
        yield lambda pcm: worker.queue_frame(frames.InputAudioRawFrame(pcm, 24_000, 1))
    finally:
        await worker.queue_frame(frames.EndFrame())
        await running


@asynccontextmanager
async def livekit(url, protocol, ears):
    spoken = asyncio.Queue()

    class Microphone(io.AudioInput):
        async def __anext__(self):
            try:
                pcm = await asyncio.wait_for(spoken.get(), 0.1)
            except TimeoutError:
                pcm = bytes(4800)
            return rtc.AudioFrame(pcm, 24_000, 1, len(pcm) // 2)

    class Speaker(io.AudioOutput):
        played_s = 0

        async def capture_frame(self, frame):
            await super().capture_frame(frame)
            self.played_s += frame.duration
            ears.play(frame.data)

        def flush(self, interrupted=False):
            super().flush()
            if self.played_s:
                self.on_playback_finished(playback_position=self.played_s, interrupted=interrupted)
            self.played_s = 0

        def clear_buffer(self):
            self.flush(interrupted=True)

    class Captions(io.TextOutput):
        async def capture_text(self, text):
            ears.said += text

        def flush(self):
            pass

    @agents.function_tool
    async def get_weather(city: str):
        """Get the weather"""
        return json.dumps(ears.weather(city))

    async with aiohttp.ClientSession() as http:
        kind = GPTLiveModel if protocol == "live" else RealtimeModel
        model = kind(base_url=f"{url}/v1", api_key="any", http_session=http)
        # LiveKit's own detectors may call hosted services, and the model needs neither.
        turns = {"turn_detection": "realtime_llm", "interruption": {"mode": "vad"}}
        async with agents.AgentSession(llm=model, vad=None, turn_handling=turns, aec_warmup_duration=None) as session:
            session.input.audio = Microphone(label="microphone")
            session.output.audio = Speaker(label="speaker", capabilities=io.AudioOutputCapabilities(pause=False))
            session.output.transcription = Captions(label="captions", next_in_chain=None)
            session.on("error", ears.errors.append)
            session.on("user_input_transcribed", lambda event: setattr(ears, "heard", ears.heard + event.transcript))
            await session.start(agents.Agent(instructions=INSTRUCTIONS, tools=[get_weather]), record=False)
            await session.generate_reply(instructions="Greet the user.")
            assert ears.said
            yield spoken.put


def interruptions(url):
    families = text_string_to_metric_families(httpx2.get(f"{url}/metrics").text)
    found = (sample for family in families for sample in family.samples if sample.name == "bothways_replies_total")
    return sum(sample.value for sample in found if sample.labels["status"] == "interrupted")


@pytest.mark.parametrize("protocol", ["live", "realtime"])
@pytest.mark.parametrize("client", [sdk, pipecat, livekit])
def test_a_stock_client_interrupts_a_story_and_runs_a_tool(client, protocol, server, say):
    ears = Ears()
    story, weather = (
        as_int16(np.concatenate([say(text), quiet(1)])).tobytes()
        for text in ("Tell me a long story.", "Wait, what's the weather in Paris?")
    )

    async def converse():
        async with client(server, protocol, ears) as speak:
            await speak(story)
            await ears.until(lambda: "story" in ears.heard)
            before, began = interruptions(server), ears.loud_s
            await ears.until(lambda: ears.loud_s > began + 0.3)
            await speak(weather)
            await ears.until(lambda: "14" in ears.said and "weather" in ears.heard)
            assert interruptions(server) > before

    asyncio.run(converse())
    assert ears.cities == ["paris"] and not ears.errors
