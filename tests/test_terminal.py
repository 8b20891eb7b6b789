import sys
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import quiet

from bothways import terminal


def test_the_terminal_call_listens_and_plays(model, say, monkeypatch):
    sound, played, shown, done = (
        np.concatenate([say("What is the capital of France?"), quiet(60)]),
        [],
        [],
        threading.Event(),
    )

    @contextmanager
    def stream(rate, frames, callback, **_):
        def device():
            for start in range(0, len(sound) - frames, frames):
                if done.is_set():
                    return
                callback(sound[start : start + frames, None], speaker := np.ones((frames, 1)), frames, None, None)
                played.append(speaker)
                time.sleep(frames / rate)

        threading.Thread(target=device, daemon=True).start()
        try:
            yield
        finally:
            time.sleep(0.5)
            done.set()

    def show(text):
        shown.append(text)
        if "bothways" in text:
            raise KeyboardInterrupt

    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(Stream=stream, PortAudioError=OSError))
    with pytest.raises(KeyboardInterrupt):
        terminal.talk(model.call(), show)
    assert "you       What is the capital" in "".join(shown)
    assert not played[0].any() and 0.1 < np.abs(played).max() < 1
