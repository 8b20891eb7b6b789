"""BayLing-Duplex's two stages as training methods: the weighted loss, and DPO on timing."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from bothways.card import BaylingCard, read_card
from bothways.corpus.sample import ASSISTANT, USER, Sample
from bothways.corpus.sources import open_corpus
from bothways.dialogue import Reply, Speech
from bothways.engine.bayling import released_card
from bothways.glm.files import is_released
from bothways.layouts.bayling import Laid, Weights
from bothways.parsing import first_problem
from bothways.train.bayling_kit import ReleasedKit, SmallKit, tokenise
from bothways.train.bayling_timing import TAIL_S, Exchange, Placed, Quiet, Timing, example, preference
from bothways.train.method import Example, Pair
from bothways.train.recipe import Count, Recipe, Strict

_LONGEST_BARGE_S = 2.0
"""Speech that ends within this long before a reply is cut off belongs to the next turn."""


class Options(Strict):
    silence_weight: Annotated[float, Field(ge=0)] = 0.1
    role_weight: Annotated[float, Field(ge=0)] = 10
    timing: Literal["paper", "recorded"] = "paper"
    timelines: Count = 4
    """For each sample, with the paper's timing."""
    barge_in: Annotated[float, Field(ge=0, le=1)] = 0.5
    model: dict[str, str | int | float] = Field(default_factory=dict)
    """Fields of `model.json`."""


@dataclass
class _Heard:
    """A sample as tokens."""

    codes: list[int]
    exchanges: list[Exchange]
    quiet: Quiet
    recorded: list[Placed]


class _Method:
    front = None

    def __init__(self, recipe: Recipe, base: Path) -> None:
        self._seed, self._options = recipe.seed, recipe.settings(Options)
        self._weights = Weights(self._options.silence_weight, self._options.role_weight)
        self._card = _card(recipe, self._options)
        self._kit = ReleasedKit(self._card) if self._card.released else SmallKit(self._card, base)
        self.tokens, self._layout = self._kit.tokens, self._kit.layout
        self._window = self._card.context // self._layout.ratio.tokens * self._layout.ratio.tokens

    def finish(self, out: Path) -> None:
        self._card.write(out)

    def _samples(self, data: Path) -> Iterator[tuple[_Heard, Timing]]:
        corpus = open_corpus(data, punctual=True)
        if not corpus.has_audio:
            raise ValueError(f"{data} has no sound, and this recipe learns from nothing else: use synth --audio")
        timing = Timing(self._layout, random.Random(self._seed), self._options.barge_in)
        for sample in corpus:
            yield self._hear(sample), timing

    def _hear(self, sample: Sample) -> _Heard:
        assert sample.audio is not None
        kit, dialogue, hz = self._kit, sample.dialogue, self._layout.ratio.user_hz
        codes = tokenise(kit.ear, self._layout, sample.audio[:, USER])
        exchanges, recorded, before = [], [], None
        for reply in dialogue.assistant:
            text, speech, cut = kit.reply(reply, sample.audio[:, ASSISTANT])
            turn = _turn(dialogue.user, before, reply)
            start, end = (turn[0].start, turn[-1].end) if turn else (0, 0)
            user = codes[round(start * hz) : round((end + TAIL_S) * hz)]
            exchange = Exchange(user, end - start, kit.text.encode(text), speech, cut)
            recorded.append(Placed(exchange, start, reply.start, reply.stop, reply.stop or float("inf")))
            if turn and speech and reply.due is not None:
                exchanges.append(exchange)
            before = reply if reply.due is not None else before
        spoken = {i for s in dialogue.user for i in range(int(s.start * hz), round((s.end + TAIL_S) * hz))}
        quiet = [code for index, code in enumerate(codes) if index not in spoken]
        opening = min(spoken, default=0)
        return _Heard(codes, exchanges, Quiet(quiet[opening:] or codes[-1:], kit.quiet, codes[:opening]), recorded)


class Sft(_Method):
    def examples(self, data: Path) -> Iterator[Example]:
        """A long dialogue is cut at block borders, as a long call's history is."""
        for heard, timing in self._samples(data):
            for laid in self._timelines(heard, timing):
                for start in range(0, len(laid.tokens), self._window):
                    yield example(self._layout, _part(laid, start, start + self._window), self._weights)

    def _timelines(self, heard: _Heard, timing: Timing) -> Iterator[Laid]:
        if self._options.timing == "recorded":
            yield timing.over(heard.codes, heard.recorded, heard.quiet)
        elif heard.exchanges:
            for _ in range(self._options.timelines):
                yield timing.lay(timing.place(heard.exchanges), heard.quiet)


class Dpo(_Method):
    def examples(self, data: Path) -> Iterator[Pair]:
        for heard, timing in self._samples(data):
            for _ in range(self._options.timelines * len(heard.exchanges)):
                good, bad = timing.pair(timing.place(heard.exchanges), heard.quiet)
                yield preference(self._layout, (_part(good, -self._window), _part(bad, -self._window)), self._weights)


def _card(recipe: Recipe, options: Options) -> BaylingCard:
    card, origin = BaylingCard(), recipe.start or recipe.backbone or ""
    if is_released(origin):
        card = released_card(origin)
    elif recipe.start:
        if not isinstance(found := read_card(Path(recipe.start)), BaylingCard):
            raise ValueError(f"{recipe.start} does not have the bayling layout")
        card = found
    try:
        return BaylingCard.model_validate(card.model_dump() | options.model)
    except ValidationError as error:
        raise ValueError(first_problem(error, "options.model")) from None


def _turn(user: list[Speech], before: Reply | None, reply: Reply) -> list[Speech]:
    """What the user said that `reply` answers. Words that the reply `before` it talked through are left out."""
    since = 0.0 if not before else max(before.start, before.end - _LONGEST_BARGE_S * (before.stop is not None))
    return [speech for speech in user if speech.words and speech.end > since and speech.start < reply.start]


def _part(laid: Laid, start: int, end: int | None = None) -> Laid:
    return Laid(laid.tokens[start:end], laid.chosen[start:end])
