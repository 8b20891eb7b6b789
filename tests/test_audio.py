import av
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bothways.audio import AudioError, Resampler, as_float, read_audio

FORMATS = [
    ("a.wav", "pcm_s16le", 44_100, "stereo"),
    ("mulaw.WAV", "pcm_mulaw", 8000, "mono"),
    ("deep.wav", "pcm_s24le", 96_000, "mono"),
    ("b.flac", "flac", 22_050, "stereo"),
    ("c.mp3", "libmp3lame", 48_000, "stereo"),
    ("d.ogg", "libopus", 48_000, "mono"),
    ("e.m4a", "aac", 32_000, "stereo"),
]


def encode(path, sound, codec, rate, layout):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "flt", "mono")
        frame.sample_rate = 24_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def tone(seconds, rate=24_000):
    return (0.3 * np.sin(2 * np.pi * 440 * np.arange(seconds * rate) / rate)).astype(np.float32)


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form[0])
def test_a_file_keeps_its_pitch_and_length_and_is_refused_when_cut(tmp_path, form):
    path = encode(tmp_path / form[0], tone(4), *form[1:])
    sound = read_audio(path)
    assert len(sound) / 24_000 == pytest.approx(4, abs=0.06)
    assert np.abs(np.fft.rfft(sound[24_000:48_000])).argmax() == 440
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(AudioError, match=rf"{form[0]}.*truncated"):
        read_audio(path)


def test_a_streamed_wav_has_no_length_and_is_not_truncated(tmp_path):
    path = encode(tmp_path / "a.wav", tone(1), "pcm_s16le", 24_000, "mono")
    data = bytearray(path.read_bytes())
    for at in (4, data.index(b"data") + 4):
        data[at : at + 4] = b"\xff" * 4
    path.write_bytes(data)
    assert len(read_audio(path)) == 24_000


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"just some words\n" * 99, "not an audio file"), (None, "No such file")]
)
def test_other_files_are_named_with_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "x.wav").write_bytes(content)
    with pytest.raises(AudioError, match=rf"x\.wav: .*{cause}"):
        read_audio(tmp_path / "x.wav")


rates = st.sampled_from([8000, 11_025, 16_000, 22_050, 24_000, 44_100, 48_000, 96_000])


@given(rates, rates, st.lists(st.integers(0, 8000), max_size=6))
def test_resampling_keeps_time_and_ignores_how_the_stream_is_cut(source, target, cuts):
    sound, resampler = tone(1, source), Resampler(source, target)
    pieces = [resampler.push(piece) for piece in np.split(sound, sorted(cuts))]
    assert np.cumsum([len(piece) for piece in pieces]).tolist() == [
        n * target // source for n in [*sorted(cuts), source]
    ]
    assert np.allclose(np.concatenate(pieces), Resampler(source, target).push(sound), atol=1e-6)


def test_samples_are_floats_or_int16_in_one_channel():
    assert as_float(np.array([-32768, 16384], np.int16)).tolist() == [-1, 0.5]
    assert as_float(np.array([np.nan, 0.25])).tolist() == [0, 0.25]
    for wrong in (np.zeros((9, 2)), np.zeros(9, np.int32), b"bytes"):
        with pytest.raises(ValueError, match="one channel"):
            as_float(wrong)


def test_a_resampler_starts_no_threads():
    before = psutil.Process().num_threads()
    held = [Resampler(24_000, 16_000) for _ in range(8)]
    assert len(held[0].push(np.zeros(2400, np.float32))) == 1600
    assert psutil.Process().num_threads() <= before
