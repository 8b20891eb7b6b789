"""A small closed world, put together from real people's single words: two lights, two windows and a story."""

import random
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from bothways.clock import TICK_S, block_at, end_of
from bothways.dialogue import Action, Dialogue, Reply, Speech, Word
from bothways.ears.mel import BANDS
from bothways.train.sla_examples import ROW_S, Recording, excerpt, moved

Scenario = Literal["request", "aside", "interrupt", "backchannel"]
"""A request in silence, one during the story, "stop" during the story, and "yes" during the story."""
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)
SIDES, TOOLS = ("left", "right"), {"on": "light", "off": "light", "up": "window", "down": "window"}
CALLS = {
    (side, state): Action(0, f"set_{tool}", {"side": side, "state": state}, f"set the {tool}")
    for side in SIDES
    for state, tool in TOOLS.items()
}
STORY = "Once upon a time a small fox lived beside a river and counted the boats that passed her door every morning."
DONE = "Okay, the {side} {tool} is going {state} now."
REMARKS = (
    *("Tell me more.", "That sounds fine.", "Are you sure?", "I did not know that.", "Please continue."),
    *("How strange.", "Very well.", "What happened next?", "Thank you.", "Maybe later.", "Good idea.", "Why is that?"),
)
PHONE_S, REACTION_S, REPLY_GAP_S, TAIL_S = 0.07, 0.16, 0.32, 4.5


def assistant_words() -> set[str]:
    replies = [DONE.format(side=side, tool=tool, state=state) for side in SIDES for state, tool in TOOLS.items()]
    return {word for text in (STORY, *REMARKS, *replies) for word in text.split()}


class World:
    """The words of one dialogue may come from different people. `paced` varies their pace, and shortens the tail."""

    def __init__(self, clips: Iterable[Recording], phones: Mapping[str, Sequence[int]], paced: bool) -> None:
        self._clips, self._phones, self._paced = [clip for clip in clips if clip.words], phones, paced
        self._saying = defaultdict[str, list[Recording]](list)
        for clip in self._clips:
            self._saying[" ".join(word.text for word in clip.words)].append(clip)
        if missing := [word for word in (*SIDES, *TOOLS, "go", "stop", "yes") if word not in self._saying]:
            raise ValueError(f"too few speakers: nobody says {missing[0]!r}")

    def small_talk(self, rng: random.Random) -> Recording:
        """Plain turn-taking, in which the answer depends on the user's last word."""
        scene, t = _Scene(), rng.uniform(0.2, 1)
        for _ in range(2):
            end = scene.hear(clip := excerpt(rng.choice(self._clips), rng, 2.5), t)
            last = clip.words[-1].text
            text = STORY if last == "go" else REMARKS[zlib.crc32(last.encode()) % len(REMARKS)]
            t = self._reply(scene, text, end).end + rng.uniform(0.3, 1.2)
        return scene.recording(t)

    def episode(self, scenario: Scenario, rng: random.Random) -> Recording:
        """The user's last words are the ones that the scenario is about."""
        scene, t = _Scene(), rng.uniform(0.3, 1.2)
        if scenario != "request":
            story = self._reply(scene, STORY, self._say(scene, "go", t, rng))
            t = story.start + rng.uniform(0.3, 1.6)
        if scenario in ("request", "aside"):
            side, state = rng.choice(SIDES), rng.choice(list(TOOLS))
            t = self._say(scene, state, self._say(scene, side, t, rng) + rng.uniform(0.05, 0.3), rng)
            scene.dialogue.actions.append(replace(CALLS[side, state], t=t + REACTION_S))
            if scenario == "request":
                self._reply(scene, DONE.format(side=side, tool=TOOLS[state], state=state), t)
        else:
            t = end_of(block_at(self._say(scene, "stop" if scenario == "interrupt" else "yes", t, rng) + REACTION_S))
            scene.dialogue.actions.append(Action(t, scenario))
            if scenario == "interrupt":
                scene.dialogue.assistant[0] = replace(story, stop=t, stop_due=t)
        tail = TAIL_S * (0.1 + 0.9 * rng.random() ** 3 if self._paced else 1)
        return scene.recording(scene.dialogue.assistant[-1].end + tail)

    def _say(self, scene: "_Scene", word: str, t: float, rng: random.Random) -> float:
        clip = rng.choice(self._saying[word])
        return scene.hear(excerpt(clip, rng) if self._paced else clip, t)

    def _reply(self, scene: "_Scene", text: str, after: float) -> Reply:
        """It has no pauses, so any silence in it is a gap."""
        words, t = [], end_of(block_at(after + REPLY_GAP_S))
        for word in text.split():
            words.append(Word(word, t, t := t + round(len(self._phones[word]) * PHONE_S / TICK_S) * TICK_S))
        scene.dialogue.assistant.append(reply := Reply(words, words[0].start))
        scene.dialogue.actions.append(Action(reply.start, "response"))
        return reply


class _Scene:
    def __init__(self) -> None:
        self.dialogue = Dialogue()
        self._sounds: list[tuple[int, np.ndarray]] = []

    def hear(self, clip: Recording, t: float) -> float:
        """Place a clip so that its first word begins at `t`. Returns when its last word ends."""
        row = round((t - clip.words[0].start) / ROW_S)
        self._sounds.append((max(row, 0), clip.levels[max(-row, 0) :]))
        words = moved(clip.words, row * ROW_S)
        self.dialogue.user.append(Speech(words[0].start, words[-1].end, words))
        return words[-1].end

    def recording(self, seconds: float) -> Recording:
        levels = np.zeros((max(row + len(sound) for row, sound in self._sounds), BANDS), np.uint8)
        for row, sound in self._sounds:
            np.maximum(room := levels[row : row + len(sound)], sound, out=room)
        return Recording(replace(self.dialogue, seconds=seconds), levels)
