"""The `[options]` of DuplexSLA's recipes."""

from functools import partial
from typing import Annotated, Self

from pydantic import Field, model_validator

from bothways.layouts.form import Form
from bothways.layouts.interleaved import Weights
from bothways.train.method import Front
from bothways.train.recipe import Count, Strict

Share = Annotated[float, Field(ge=0)]


class Mixture(Strict):
    """Shares of the positions. Those of the speech are the paper's hours."""

    dialogue: Share = 320
    user: Share = 90
    assistant: Share = 90
    text: Share = 25

    @model_validator(mode="after")
    def _has_sound(self) -> Self:
        if not (self.dialogue or self.user):
            raise ValueError("dialogue or user needs a share")
        return self


class LossWeights(Strict):
    silence: Share = Weights.silence
    turn: Share = Weights.turn
    finish: Share = Weights.finish
    text: Share = Weights.text
    speech: Share = Weights.speech
    action: Share = Weights.action
    hints: Share = 0.5


class Options(Strict):
    """Of every stage. `form` holds only what differs from the start model's, or from the paper's."""

    form: Form = Form()
    weights: LossWeights = LossWeights()
    copies: Count = 1
    """How often the data is drawn. Clips are cut, paced and joined anew each time, and pairs get new timings."""
    context: Annotated[int, Field(ge=1024)] = 2048
    """Positions in one example, and in a call's history."""

    def changed(self, form: Form) -> Form:
        return form.model_copy(update=self.form.model_dump(exclude_unset=True))

    @property
    def token_weights(self) -> Weights:
        return Weights(**self.weights.model_dump(exclude={"hints"}))

    def front(self, width: int, depth: int) -> Front:
        from bothways.train.sla_ear import Front

        return partial(Front, width=width, depth=depth, hint_weight=self.weights.hints)


class Pretraining(Options):
    mixture: Mixture = Mixture()
    speech: list[str] = Field(default_factory=list)
    """Folders of transcribed speech, beside what `--data` names."""
    text: list[str] = Field(default_factory=list)
    ear_width: Annotated[int, Field(ge=8)] = 256
    ear_depth: Count = 6
