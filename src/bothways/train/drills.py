"""Many decisions for few positions: dialogues cut down to the moment that they are about.

Those of one drill share their opening, which the trainer's tree then computes once.
"""

import random
from collections.abc import Iterator

from bothways.data.hearing import SimulatedEar
from bothways.data.mixture import Mixture
from bothways.data.timing import Timeline
from bothways.layouts.sla import Layout
from bothways.layouts.vocabulary import Mark
from bothways.train.lessons import Lesson, timed_lessons

STORY_S = 7.0
"""How much of a reply is kept, when the drill is about what is heard during it."""
BLOCK_SHARE = 0.6
PLAN_ONLY = 0.3
"""The plan settles which tool it is, so some calls end there."""


def drill(layout: Layout, mixture: Mixture, rng: random.Random) -> Iterator[Lesson]:
    for script in mixture.drill(rng):
        timeline = Timeline(layout, rng, mixture.sentences)
        dialogue = timeline.build(script)
        since, until = timeline.crux
        if script.hushed or (script.room and len(script.exchanges[-1].reply) > 200):
            since, until = until, until + STORY_S + 2 * script.hushed
        is_short = len(script.exchanges[-1].calls) == 1 and rng.random() < PLAN_ONLY
        for t, lesson in timed_lessons(
            layout, dialogue, SimulatedEar(dialogue, mixture.confusions, rng), rng, BLOCK_SHARE
        ):
            if t > until + 0.01:
                break
            if t > since + 0.01:
                yield lesson
            if is_short and lesson.answer == layout.vocabulary[Mark.CALL_BEGIN]:
                break
