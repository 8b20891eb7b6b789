"""The settings of DuplexSLA's own token order, as a model's card and a recipe state them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Task = Literal["dialogue", "user", "assistant"]
"""To converse, or to transcribe one side of a conversation."""


class Form(BaseModel):
    """The defaults are the paper's."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    lean: bool = False
    """Leave out the segments' borders, and the speech tokens of silent blocks."""
    action_budget: int = Field(default=10, ge=1, le=64)
    words_ahead: int = Field(default=0, ge=0, le=8)
    """How far the text runs ahead of the sound. With 0 it is written one token a block."""
    delay: int = Field(default=2, ge=0, le=12)
    """Blocks between the end of a user's word and its transcript."""
    transcribes: bool = True
    """Whether the user's transcript is also written in a dialogue."""
    calls: Literal["action", "text"] = "action"
    """The channel of plans and calls. In `text` they take the anchor's place, `action_budget` tokens a block."""
    task: Literal["dialogue", "user"] = "dialogue"
    """What the model is asked to do in a call."""
