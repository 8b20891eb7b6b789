"""One spoken request to an agent with tools of its own, played only until its verdict is settled."""

from collections.abc import Sequence
from dataclasses import dataclass

from bothways.bench.agents import Agent, Setup, record
from bothways.bench.figures import ToolCall
from bothways.bench.scoring import same
from bothways.clock import BLOCK_S, Audio
from bothways.tools.tool import Tool

LONGEST_WAIT_S = 5.0
AFTER_CALL_S = 0.8
"""How long it is watched for a second call."""


@dataclass
class Attempt:
    right: bool
    expected: ToolCall | None
    calls: list[ToolCall]
    heard: str
    said: str


def attempt(agent: Agent, tools: Sequence[Tool], sound: Audio, expected: ToolCall | None, seed: int = 0) -> Attempt:
    """It is right if it makes the `expected` call and no other. A call that is held for a yes counts as made."""
    with record(agent, Setup(seed, tools=tools)) as player:
        player.play(sound)
        ended, spoke = player.now, False
        while True:
            made = [event for event in player.events if event["type"] in ("call", "held")]
            calls = [(event["name"], event["arguments"]) for event in made]
            right = same([list(expected)] if expected else [], [list(call) for call in calls])
            spoke = spoke or (player.is_speaking and player.now > ended)
            if made and (not right or player.now > max(made[0]["t"] + AFTER_CALL_S, ended)):
                break
            if not made and (player.now > ended + LONGEST_WAIT_S or (spoke and not player.is_speaking)):
                break
            player.wait(BLOCK_S)
    return Attempt(right, expected, calls, player.text("heard"), player.text("said"))
