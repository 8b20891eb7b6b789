"""Audio as the protocols carry it: mono PCM or G.711, in base64."""

import base64
from functools import cache
from typing import Literal, Self

import av
import numpy as np
from pydantic import BaseModel, Field, model_validator

from bothways.audio import RATES, Resampler, as_float, as_int16
from bothways.clock import EAR_RATE, VOICE_RATE, Audio

TELEPHONE_RATE = 8000
_G711 = {"audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}


class Format(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = Field(default=VOICE_RATE, ge=RATES[0], le=RATES[-1])

    @model_validator(mode="after")
    def _telephone(self) -> Self:
        if self.type in _G711:
            if "rate" in self.model_fields_set and self.rate != TELEPHONE_RATE:
                raise ValueError(f"G.711 has a rate of {TELEPHONE_RATE}, not {self.rate}")
            self.rate = TELEPHONE_RATE
        return self


@cache
def _tables(codec: str) -> tuple[np.ndarray, np.ndarray]:
    """G.711 has no state, so FFmpeg is asked once for the sample of each byte, and the byte of each sample."""
    decoder, encoder = (av.AudioCodecContext.create(codec, mode) for mode in ("r", "w"))
    for context in (decoder, encoder):
        assert isinstance(context, av.AudioCodecContext)
        context.sample_rate, context.layout, context.format = TELEPHONE_RATE, "mono", "s16"
    assert isinstance(decoder, av.AudioCodecContext) and isinstance(encoder, av.AudioCodecContext)
    every = av.AudioFrame.from_ndarray(np.arange(1 << 16, dtype=np.uint16).view(np.int16)[None], "s16", "mono")
    every.sample_rate = TELEPHONE_RATE
    (samples,), (packet,) = decoder.decode(av.Packet(bytes(range(256)))), encoder.encode(every)
    return samples.to_ndarray()[0].copy(), np.frombuffer(bytes(packet), np.uint8)


class Decoder:
    """A caller's bytes, cut anywhere, as samples at the ear's rate."""

    def __init__(self, form: Format) -> None:
        self.form, self._resampler, self._odd_byte = form, Resampler(form.rate, EAR_RATE), b""

    def push(self, data: bytes) -> Audio:
        if codec := _G711.get(self.form.type):
            samples = _tables(codec)[0][np.frombuffer(data, np.uint8)]
        else:
            data = self._odd_byte + data
            samples, self._odd_byte = np.frombuffer(data, "<i2", len(data) // 2), data[len(data) // 2 * 2 :]
        return self._resampler.push(as_float(samples))


class Encoder:
    """The voice's samples as base64."""

    def __init__(self, form: Format) -> None:
        self.form, self._resampler = form, Resampler(VOICE_RATE, form.rate)

    def push(self, sound: Audio) -> str:
        samples = as_int16(self._resampler.push(sound))
        if codec := _G711.get(self.form.type):
            samples = _tables(codec)[1][samples.view(np.uint16)]
        return base64.b64encode(samples.tobytes()).decode()
