"""Recordings as examples in DuplexSLA's order. Nothing here needs an audio library."""

import random
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bothways.clock import BLOCK_S, TICK_S, TICKS_PER_BLOCK, block_at, end_of
from bothways.dialogue import Dialogue, Reply, Speech, Word
from bothways.ears.features import ROWS_PER_TICK, Levels
from bothways.ears.mel import BANDS
from bothways.layouts.channels import Channels
from bothways.layouts.form import Task
from bothways.layouts.interleaved import Weights
from bothways.layouts.vocabulary import MARKER_ROWS, Mark, Vocabulary
from bothways.train.method import FEATURE, Example, Pair, Tokens
from bothways.voices.phones import SILENT, SPEECH_VOCAB

ROW_S = TICK_S / ROWS_PER_TICK
HINTS, HINT_CLASSES, NO_HINT = 3, 129, 255
"""For each tick, the ear is asked for a phone and for two pieces of a hash of the word."""
HINT_LAG_S = 0.16
PIECED_S = 8.0
"""Short clips are joined up to this length."""
MARGIN_S = 0.04, 0.2
"""Most excerpts keep only this much of the quiet round their words, which costs as much to train on as speech."""


@dataclass(frozen=True)
class Recording:
    """A dialogue with the user's channel as log-mel levels. Sound past their end is silence."""

    dialogue: Dialogue
    levels: Levels
    speaker: str = ""

    @property
    def words(self) -> list[Word]:
        return [word for speech in self.dialogue.user for word in speech.words]


def spoken(words: list[Word], levels: Levels, speaker: str = "") -> Recording:
    """One person's words, and nothing else."""
    user = [Speech(words[0].start, words[-1].end, words)] if words else []
    return Recording(Dialogue(len(levels) * ROW_S, user), levels, speaker)


def padded(levels: Levels, blocks: int) -> Levels:
    rows = blocks * TICKS_PER_BLOCK * ROWS_PER_TICK
    return np.pad(levels[:rows], ((0, max(0, rows - len(levels))), (0, 0)))


def moved(words: Iterable[Word], by: float, pace: float = 1.0) -> list[Word]:
    return [Word(word.text, by + word.start / pace, by + word.end / pace) for word in words]


def excerpt(clip: Recording, rng: random.Random, longest_s: float = PIECED_S) -> Recording:
    """All of a clip or some words of it, at another pace, so that a backbone cannot learn sentences by heart."""
    words, first = clip.words, 0
    last = len(words)
    if words and (rng.random() < 0.6 or words[-1].end > longest_s):
        first = rng.randrange(last)
        last = rng.randint(first + 1, max(first + 1, sum(w.end <= words[first].start + longest_s for w in words)))
    start = (words[first - 1].end + words[first].start) / 2 if first else 0
    end = (words[last - 1].end + words[last].start) / 2 if last < len(words) else clip.dialogue.seconds
    if words and rng.random() < 0.8:
        start = max(start, words[first].start - rng.uniform(*MARGIN_S))
        end = min(end, words[last - 1].end + rng.uniform(*MARGIN_S))
    pace = rng.uniform(0.82, 1.22)
    rows = np.arange(start / ROW_S, min(end / ROW_S, len(clip.levels)) - 1e-3, pace).astype(int)
    return spoken(moved(words[first:last], -start / pace, pace), clip.levels[rows], clip.speaker)


def pieced(clips: Iterable[Recording], rng: random.Random) -> Iterator[Recording]:
    """Excerpts in a row, some with silence between them."""
    sounds: list[Levels] = []
    words: list[Word] = []
    for clip in clips:
        sounds.append(np.zeros((rng.choice((0, 0, rng.randrange(16), rng.randrange(80))), BANDS), np.uint8))
        piece, at = excerpt(clip, rng), sum(map(len, sounds)) * ROW_S
        sounds.append(piece.levels)
        words += moved(piece.words, at)
        if at + piece.dialogue.seconds > rng.uniform(0.4, 1.2) * PIECED_S:
            yield _followed_by_silence(words, sounds, rng)
            sounds, words = [], []
    if sounds:
        yield _followed_by_silence(words, sounds, rng)


def _followed_by_silence(words: list[Word], sounds: list[Levels], rng: random.Random) -> Recording:
    return spoken(words, np.pad(np.concatenate(sounds), ((0, rng.randrange(100)), (0, 0))))


def as_reply(recording: Recording) -> Recording:
    """The same words from the assistant, to a silent user."""
    words = recording.words
    start = end_of(block_at(words[0].start))
    reply = Reply(moved(words, start - words[0].start), start)
    return Recording(Dialogue(reply.end + BLOCK_S, assistant=[reply]), recording.levels[:0])


def added_tokens(v: Vocabulary) -> Tokens:
    marks = [f"<|{mark.name.lower()}|>" for mark in Mark]
    spare = [f"<|marker_{index}|>" for index in range(len(Mark), MARKER_ROWS)]
    speech = v.text_tokens + MARKER_ROWS
    return Tokens(
        text=v.text_tokens,
        added=[*marks, *spare, *(f"<|phone_{index}|>" for index in range(SPEECH_VOCAB))],
        like={name: v.words(mark.name.lower().replace("_", " ")) for name, mark in zip(marks, Mark, strict=True)},
        heads=[[(0, speech)], [(speech, speech + SPEECH_VOCAB)]],
    )


class Examples:
    """`longest` is in positions. A longer recording is cut between blocks, as the engine cuts a long call."""

    def __init__(self, channels: Channels, weights: Weights, longest: int) -> None:
        self.channels, self._longest, self._v = channels, longest, channels.vocabulary
        given = replace(weights, silence=0, turn=0, finish=0, text=0)
        self._weights: dict[Task, Weights] = {"dialogue": weights, "user": given, "assistant": given}

    def of(self, recording: Recording, task: Task) -> list[Example]:
        laid, out, first = self._lay(recording, task), [], 0
        while first < len(laid.borders) - 1:
            last = int(np.searchsorted(laid.borders, laid.borders[first] + self._room(laid), "right")) - 1
            out.append(self._window(laid, first, last))
            first = last
        return out

    def pair(self, preferred: tuple[Recording, int], rejected: tuple[Recording, int]) -> Pair:
        """Two timings, each up to its block that changes the turn. Only the turn decisions in which they part count."""
        sides = [(self._lay(recording, "dialogue", block), block + 1) for recording, block in (preferred, rejected)]
        first = max(int(np.searchsorted(laid.borders, laid.borders[end] - self._room(laid))) for laid, end in sides)
        parted, examples = min(end for _, end in sides) - 1, []
        for laid, end in sides:
            example = self._window(laid, min(first, parted), end)
            anchors = np.flatnonzero(np.equal(example.tokens, FEATURE))[1::2] + self.channels.order.before_anchor
            scored = np.zeros(np.size(example.tokens))
            scored[anchors[parted - end :]] = 1
            examples.append(replace(example, scored=scored))
        return Pair(*examples)

    def text(self, text: str) -> list[Example]:
        tokens, step = self._v.encode(text), self._longest - 1
        pieces = (np.array([self._v.first, *tokens[at : at + step]]) for at in range(0, len(tokens), step))
        return [self._example(piece, [1.0] * len(piece), {}) for piece in pieces]

    def _lay(self, recording: Recording, task: Task, through: int = 0) -> "_Laid":
        channels, dialogue = self.channels, recording.dialogue
        blocks = channels.blocks(replace(dialogue, seconds=max(dialogue.seconds, end_of(through))), task)
        items, weights = channels.order.encode(blocks, self._weights[task], _mistimed(dialogue))
        tokens = np.array([item if isinstance(item, int) else FEATURE for item in items])
        ticks = len(blocks) * TICKS_PER_BLOCK
        is_transcribed = task == "user" or (task == "dialogue" and channels.form.transcribes)
        hints = self._hints(recording.words, ticks) if is_transcribed else np.full((ticks, HINTS), NO_HINT, np.uint8)
        instructions = [note.text for note in dialogue.notes if note.kind == "instructions"]
        prompt = channels.prompt(task, dialogue.tools, instructions) if task == "dialogue" else channels.prompt(task)
        borders = np.append(0, np.flatnonzero(tokens == self._v[Mark.ACTION_END]) + 1)
        return _Laid(prompt, tokens, weights, borders, padded(recording.levels, len(blocks)), hints)

    def _room(self, laid: "_Laid") -> int:
        if (room := self._longest - len(laid.prompt)) < np.diff(laid.borders).max():
            raise ValueError(f"a dialogue's tools, instructions and one block need over {self._longest} positions")
        return room

    def _window(self, laid: "_Laid", first: int, last: int) -> Example:
        span, start, end = (
            slice(laid.borders[first], laid.borders[last]),
            first * TICKS_PER_BLOCK,
            last * TICKS_PER_BLOCK,
        )
        features = {"levels": laid.levels[start * ROWS_PER_TICK : end * ROWS_PER_TICK], "hints": laid.hints[start:end]}
        weights = [0.0] * len(laid.prompt) + laid.weights[span]
        return self._example(np.append(laid.prompt, laid.tokens[span]), weights, features)

    def _example(self, tokens: np.ndarray, weights: list[float], features: dict[str, np.ndarray]) -> Example:
        targets = tokens[1:].clip(0)
        return Example(tokens[:-1], targets, weights[1:], targets >= self.channels.order.first_speech, None, features)

    def _hints(self, words: Sequence[Word], ticks: int) -> np.ndarray:
        """What was said a moment ago: phones spread evenly over their word, and the word during its second half."""
        hints = np.full((ticks, HINTS), (SILENT, HINT_CLASSES - 1, HINT_CLASSES - 1), np.uint8)
        for word in words:
            first, last = (min(ticks, round((t + HINT_LAG_S) / TICK_S)) for t in (word.start, word.end))
            phones, code = self.channels.phones(word.text) or [SILENT], zlib.crc32(word.text.encode())
            hints[first:last, 0] = [phones[tick * len(phones) // (last - first)] for tick in range(last - first)]
            hints[(first + last) // 2 : last, 1:] = code & 127, code >> 8 & 127
        return hints


@dataclass(frozen=True)
class _Laid:
    prompt: list[int]
    tokens: np.ndarray
    weights: list[float]
    borders: np.ndarray
    """Where each block begins, and the last one ends."""
    levels: Levels
    hints: np.ndarray


def _mistimed(dialogue: Dialogue) -> set[int]:
    """Blocks in which the assistant was late or wrong on purpose."""
    wrong: set[int] = set()
    for reply in dialogue.assistant:
        for due, done in ((reply.due, reply.start), (reply.stop_due, reply.stop)):
            if done is not None:
                wrong.update([block_at(done)] if due is None else range(block_at(due), block_at(done)))
    return wrong


def mixed(sources: Mapping[str, Iterator[list[Example]]], shares: Mapping[str, float]) -> Iterator[Example]:
    """Always from the source that is furthest behind its share of the positions, of those that have not ended."""
    taken = {name: 0.0 for name in sources if shares[name]}
    while taken:
        name = min(taken, key=taken.__getitem__)
        if (examples := next(sources[name], None)) is None:
            del taken[name]
        else:
            taken[name] += sum(np.size(example.tokens) for example in examples) / shares[name]
            yield from examples
