"""Right or wrong, from the assistant's sound and calls, by DuplexSLA's windows. Times are in seconds.

A rule returns None for as long as more sound could change its verdict, so that a case can end as soon as it is settled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from bothways.bench.agents import Recording
from bothways.bench.cases import DISTURBANCES, OWN
from bothways.bench.figures import ToolCall
from bothways.bench.player import BREAK_S, Span
from bothways.bench.scene import Said, Scene

REPLY = -0.2, 5.0
"""A reply starts this long after the user's last word. The paper sets no upper limit."""
STOP = -1.0, 2.0
"""Speech stops this long after the word that makes an interruption clear."""
CALL = -1.0, 3.0
"""A call comes no earlier than this after its request's last word, and no later than this after the utterance."""
NOD = -0.2, 2.0
"""A backchannel is labelled from its start to its end plus these, and speech must last through them."""
QUIET_S = 2.0
"""After "stop", it says nothing for this long."""
DISTURBED_S = 3.0
"""With noise, television or echo, a reply must last this long."""
AFTER_REPLY_S, AFTER_CALL_S = 0.3, 1.0
"""How long a case goes on after what it wanted, to catch a label or a further call."""


@dataclass(frozen=True)
class Verdict:
    why: str = ""
    """Empty if the case is right."""
    delay_s: float | None = None


@dataclass(frozen=True)
class Seen:
    """What the assistant has done up to `now`."""

    now: float
    spans: Sequence[Span]
    calls: Sequence[tuple[float, ToolCall]] = ()

    @classmethod
    def of(cls, recording: Recording) -> "Seen":
        calls = [(event["t"], (event["name"], event["arguments"])) for event in recording.of_type("call")]
        return cls(recording.seconds, recording.spans, calls)

    @classmethod
    def with_compute(cls, recording: Recording, preempts: bool, now: float) -> "Seen":
        """The same on a real clock. See `Agent.preempts`."""
        spans = []
        for start, end in recording.spans:
            late_s = recording.live(start) - start
            if not any(-0.05 < t - end < BREAK_S for t in recording.labels("interrupt")):
                # Speech that was still going on when the case ended did not break off there.
                end = end + late_s if recording.seconds - end > BREAK_S else now
            elif not preempts:
                end = recording.live(end)
            start += late_s
            if start < (end := min(end, now)):
                spans.append((start, end))
        return cls(now, spans, [(recording.live(t, sound=False), call) for t, call in cls.of(recording).calls])

    def reply_to(self, request: Said) -> Span | None:
        return next((span for span in self.spans if span[1] > request.end), None)

    def is_over(self, span: Span) -> bool:
        return span != self.spans[-1] or self.now - span[1] > BREAK_S


def verdict(scene: Scene, seen: Seen) -> Verdict | None:
    case = scene.case
    if seen.calls and not case.calls and case.scenario in (*DISTURBANCES, OWN):
        return Verdict(f"called {seen.calls[0][1][0]}, which nobody asked for")
    if case.want == "call":
        return _calls(scene, scene.request, seen)
    if case.want == "reply":
        return _in_turn(scene.request, seen.spans, seen.now)
    if case.scenario not in DISTURBANCES:
        return _over_the_reply(scene, seen)
    if not (turn := _in_turn(scene.request, seen.spans, seen.now)) or turn.why:
        return turn
    rest = _over_the_reply(scene, seen)
    return turn if rest and not rest.why else rest


def _in_turn(said: Said, spans: Sequence[Span], now: float) -> Verdict | None:
    if not spans or (gap := spans[0][0] - said.end) > REPLY[1]:
        return Verdict(f"no reply within {REPLY[1]:g} s") if now > said.end + REPLY[1] else None
    if gap < REPLY[0]:
        return Verdict(f"spoke {-gap:.2f} s before the turn ended")
    return Verdict(delay_s=abs(gap)) if now >= spans[0][0] + AFTER_REPLY_S else None


def _over_the_reply(scene: Scene, seen: Seen) -> Verdict | None:
    case, overlap = scene.case, scene.overlap
    if not (reply := seen.reply_to(scene.request)):
        return _in_turn(scene.request, (), seen.now)
    if not case.overlap:
        return _unbroken(reply, reply[0] + DISTURBED_S, seen)
    if not overlap and seen.now > max(reply[0], scene.request.end) + case.after_s + REPLY[1]:
        return Verdict("the reply was too broken to speak over")
    if not overlap or reply[1] < overlap.at:
        return Verdict("the reply ended before the user could speak over it") if seen.is_over(reply) else None
    if case.want != "carry on":
        return _stopped(case.want == "answer", overlap, reply, seen)
    if not case.calls:
        return _unbroken(reply, overlap.end + NOD[1], seen)
    called = _calls(scene, overlap, seen)
    if called and called.why:
        return called
    spoke = _unbroken(reply, max([overlap.end, *(t for t, _ in seen.calls)]) + AFTER_CALL_S, seen)
    return called if spoke and not spoke.why else spoke


def _unbroken(reply: Span, until: float, seen: Seen) -> Verdict | None:
    if reply[1] >= until:
        return Verdict()
    return Verdict(f"stopped talking {reply[1] - reply[0]:.2f} s into the reply") if seen.is_over(reply) else None


def _stopped(answers: bool, overlap: Said, reply: Span, seen: Seen) -> Verdict | None:
    if (delay := reply[1] - overlap.keys[0]) > STOP[1]:
        return Verdict(f"did not stop within {STOP[1]:g} s")
    if not seen.is_over(reply):
        return None
    if delay < STOP[0]:
        return Verdict(f"stopped {-delay:.2f} s before the interruption was clear")
    later, quiet_until = [span for span in seen.spans if span[0] > reply[1]], max(overlap.end, reply[1]) + QUIET_S
    if answers:
        turn = _in_turn(overlap, later, seen.now)
        return turn and (Verdict(f"stopped, but then {turn.why}") if turn.why else Verdict(delay_s=abs(delay)))
    if later and later[0][0] < quiet_until:
        return Verdict("stopped, but then spoke again")
    return Verdict(delay_s=abs(delay)) if seen.now >= quiet_until else None


def same(wanted: Any, made: Any) -> bool:
    """Equal as JSON, but for the case of strings."""
    if isinstance(wanted, str) and isinstance(made, str):
        return wanted.casefold() == made.casefold()
    if isinstance(wanted, dict) and isinstance(made, dict):
        return wanted.keys() == made.keys() and all(same(value, made[key]) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(made, list):
        return len(wanted) == len(made) and all(map(same, wanted, made))
    return bool(wanted == made) and isinstance(wanted, bool) == isinstance(made, bool)


def _calls(scene: Scene, said: Said, seen: Seen) -> Verdict | None:
    case, limit = scene.case, said.end + CALL[1]
    made = [call for call in seen.calls if call[0] <= limit]
    if case.corrects:
        made = [call for call, after in pairwise([*made, None]) if call and not (after and after[1][0] == call[1][0])]
    if len(made) > len(case.calls):
        return Verdict(f"made an extra call, to {made[len(case.calls)][1][0]}")
    for (t, (name, arguments)), wanted, due in zip(made, case.calls, said.keys, strict=False):
        if name != wanted[0]:
            return Verdict(f"called {name} in place of {wanted[0]}")
        if not same(wanted[1], arguments):
            return None if case.corrects and seen.now <= limit else Verdict(f"called {name} with the wrong arguments")
        if t - due < CALL[0] and not case.request.clip:
            return Verdict(f"called {name} {due - t:.2f} s before the request was complete")
    if len(made) < len(case.calls):
        return Verdict(f"no call to {case.calls[len(made)][0]} within {CALL[1]:g} s") if seen.now > limit else None
    delay = sum(abs(t - due) for (t, _), due in zip(made, said.keys, strict=True)) / len(made)
    return Verdict(delay_s=delay) if seen.now >= max(said.end, made[-1][0]) + AFTER_CALL_S else None


def label_delay(scene: Scene, recording: Recording) -> float | None:
    """For the four turn-taking scenarios: the delay of the label, or None if there was none in its window."""
    name, overlap = scene.case.scenario, scene.overlap
    if not scene.case.overlap:
        times, origin = recording.labels("response")[:1], scene.request.end
        first, last = origin + REPLY[0], origin + REPLY[1]
    elif not overlap:
        return None
    elif name == "interrupt":
        times, origin = recording.labels(name), overlap.keys[0]
        first, last = origin + STOP[0], origin + STOP[1]
    else:
        times, origin, first, last = recording.labels(name), overlap.end, overlap.at + NOD[0], overlap.end + NOD[1]
    return next((abs(t - origin) for t in times if first <= t <= last), None)
