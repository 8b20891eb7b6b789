"""DuplexSLA's stages as training methods: continued pretraining on a mixture, post-training, and timing DPO."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from safetensors.numpy import load_file

from bothways.card import FRONT, SlaCard, read_card
from bothways.corpus.shards import Corpus
from bothways.corpus.sources import open_corpus
from bothways.ears.features import ear_shape
from bothways.layouts.channels import Channels
from bothways.layouts.vocabulary import Vocabulary
from bothways.train.method import Example, Front, Pair
from bothways.train.recipe import Recipe
from bothways.train.sla_clips import shuffled
from bothways.train.sla_examples import Examples, Recording, added_tokens, as_reply, mixed, pieced
from bothways.train.sla_options import Options, Pretraining
from bothways.train.sla_sources import cached_speech, documents, is_speech, recording_of
from bothways.train.sla_timing import mistimings
from bothways.weights import readable

Source = Callable[[], Iterable[list[Example]]]
"""One pass over a task's data."""


class _Method:
    front: Front | None

    def __init__(self, recipe: Recipe, base: Path, options: Options, ear: tuple[int, int] | None = None) -> None:
        card, v = SlaCard(), Vocabulary(base / "tokenizer.json")
        if recipe.start:
            if not isinstance(found := read_card(Path(recipe.start)), SlaCard):
                raise ValueError(f"{recipe.start} does not have the sla layout")
            with readable(file := Path(recipe.start) / FRONT):
                card, ear = found, ear_shape(load_file(file))
        if not ear:
            raise ValueError(f"{recipe.method} goes on from a model that sla-cpt wrote: give --from")
        form = options.changed(card.form.model_copy(update={"task": "dialogue"}))
        self._card = card.model_copy(update={"form": form, "context": options.context})
        self._make = Examples(Channels(v, form), options.token_weights, min(recipe.row, options.context))
        self._rng, self._copies = random.Random(recipe.seed), options.copies
        self.tokens, self.front = added_tokens(v), options.front(*ear)

    def finish(self, out: Path) -> None:
        self._card.write(out)

    def _recordings(self, corpus: Corpus | None) -> Iterator[Recording]:
        return map(recording_of, corpus.samples(seed=self._rng.getrandbits(32)) if corpus else ())


class Cpt(_Method):
    def __init__(self, recipe: Recipe, base: Path) -> None:
        self._options = options = recipe.settings(Pretraining)
        super().__init__(recipe, base, options, (options.ear_width, options.ear_depth))
        for name in options.speech:
            if not is_speech(Path(name)):
                raise ValueError(f"options.speech: {name} is not a folder of transcribed speech")
        for name in options.text:
            if not Path(name).is_file():
                raise ValueError(f"options.text: {name} is not a file")

    def examples(self, data: Path) -> Iterator[Example]:
        """It ends when the dialogues and the speech have all been read `copies` times. The other tasks keep pace."""
        folders, corpus = list(map(Path, self._options.speech)), None
        if not is_speech(data):
            corpus = _with_sound(data)
        elif self._card.form.task == "dialogue":
            raise ValueError(f"{data} holds speech but no dialogues: use the recipe sla-transcribe, or give samples")
        shards = [file for folder in (*folders, *[data] * (not corpus)) for file in cached_speech(folder)]
        shares, passes, empty = self._options.mixture.model_dump(), Counter[str](), set[str]()

        def endless(name: str, source: Source) -> Iterator[list[Example]]:
            while name not in empty:
                empty.add(name)
                for examples in filter(None, source()):
                    empty.discard(name)
                    yield examples
                passes[name] += 1

        sources = {name: endless(name, source) for name, source in self._sources(corpus, shards).items()}
        leading = [name for name in ("dialogue", "user") if shares[name]][: 2 if shards else 1]
        for example in mixed(sources, shares):
            if all(passes[name] >= self._copies or (passes[name] and name in empty) for name in leading):
                return
            yield example

    def _sources(self, corpus: Corpus | None, shards: list[Path]) -> dict[str, Source]:
        make, rng = self._make, self._rng

        def users() -> Iterator[Recording]:
            return chain(pieced(shuffled(shards, rng), rng), self._recordings(corpus))

        def assistants() -> Iterator[Recording]:
            return self._recordings(corpus) if corpus else (as_reply(c) for c in shuffled(shards, rng) if c.words)

        return {
            "dialogue": lambda: (make.of(recording, "dialogue") for recording in self._recordings(corpus)),
            "user": lambda: (make.of(recording, "user") for recording in users()),
            "assistant": lambda: (make.of(recording, "assistant") for recording in assistants()),
            "text": lambda: (make.text(text) for name in self._options.text for text in documents(Path(name))),
        }


class Sft(_Method):
    def __init__(self, recipe: Recipe, base: Path) -> None:
        super().__init__(recipe, base, recipe.settings(Options))

    def examples(self, data: Path) -> Iterator[Example]:
        for recording in self._recordings(_with_sound(data)):
            yield from self._make.of(recording, "dialogue")


class Dpo(_Method):
    def __init__(self, recipe: Recipe, base: Path) -> None:
        super().__init__(recipe, base, recipe.settings(Options))
        if self._card.form.calls == "text":
            raise ValueError("timing pairs need calls on the action channel, where they move no turn")

    def examples(self, data: Path) -> Iterator[Pair]:
        for recording in self._recordings(_with_sound(data)):
            for _ in range(self._copies):
                for right, dialogue, wrong in mistimings(recording.dialogue, self._rng):
                    yield self._make.pair((recording, right), (Recording(dialogue, recording.levels), wrong))


def _with_sound(data: Path) -> Corpus:
    if not (corpus := open_corpus(data, punctual=True)).has_audio:
        raise ValueError(f"{data} has no sound, and this model hears nothing else: use synth --audio")
    return corpus
