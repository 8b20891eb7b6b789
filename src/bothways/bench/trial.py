"""One case played to one agent, for no longer than its verdict takes."""

import math

from bothways.bench.agents import Agent, Recorder, Recording, record
from bothways.bench.cases import TURN_TAKING, Case
from bothways.bench.figures import Scored
from bothways.bench.scene import Scene
from bothways.bench.scoring import REPLY, Seen, Verdict, label_delay, verdict
from bothways.clock import VOICE_BLOCK


def run_case(agent: Agent, case: Case) -> Scored:
    scene = Scene(case)
    with record(agent, case.setup) as player:
        seen = Seen(0, ())
        while not (plain := verdict(scene, seen)):
            _time_overlap(scene, seen, player.now)
            seen = Seen.of(_advance(player, scene))
        # A cascade may drop an early reply before its compute is over, and then the verdict with compute is another.
        if agent.preempts and (scene.overlap or not case.overlap):
            recording = player.recording()
            while not verdict(scene, Seen.with_compute(recording, True, recording.seconds)):
                recording = _advance(player, scene)
    return _scored(agent, scene, player.recording(), plain, seen)


def _time_overlap(scene: Scene, seen: Seen, now: float) -> None:
    """The user comes in while the assistant is sounding, and not in one of its pauses."""
    if scene.case.overlap and not scene.overlap and (reply := seen.reply_to(scene.request)):
        at = max(now, max(reply[0], scene.request.end) + scene.case.after_s)
        if at <= reply[1]:
            scene.overlap_at(at)


def _advance(player: Recorder, scene: Scene) -> Recording:
    for _ in range(VOICE_BLOCK // player.block):
        player.play(scene.microphone(len(player.sounds) * player.block, player.block, player.sounds))
    return player.recording()


def _scored(agent: Agent, scene: Scene, recording: Recording, plain: Verdict, seen: Seen) -> Scored:
    case, overlap = scene.case, scene.overlap
    live = plain if agent.real_time else verdict(scene, Seen.with_compute(recording, agent.preempts, math.inf))
    # Where compute only delays things, it cannot mend a case: a wrong one was not played to its end.
    live = (live if agent.preempts or not plain.why else plain) or plain
    scored = Scored(
        agent.name,
        case.scenario,
        case.number,
        right=not plain.why,
        why=plain.why,
        real_voice=case.real_voice,
        delay_s=plain.delay_s,
        right_with_compute=not live.why,
        delay_with_compute_s=live.delay_s,
        expected=list(case.calls),
        calls=[call for _, call in seen.calls],
        history=case.setup.history,
        text=" / ".join(saying.text for saying in (case.aside, case.request, case.overlap) if saying),
        heard=recording.text("heard"),
        said=recording.text("said"),
        words=[word for said in scene.sayings for word in said.words if word.start < recording.seconds],
        marks=_marks(scene),
        recording=recording if plain.why else None,
    )
    if agent.has_labels and case.scenario in TURN_TAKING:
        scored.label_delay_s = label_delay(scene, recording)
        scored.label_right = scored.label_delay_s is not None
    if case.scenario in ("normal", "pause"):
        scored.replied_in_3_s = bool(seen.spans) and REPLY[0] <= seen.spans[0][0] - scene.request.end <= 3
    if case.scenario == "interrupt" and overlap and (reply := seen.reply_to(scene.request)):
        scored.overlap_s = max(0.0, reply[1] - overlap.words[0].start)
    return scored


def _marks(scene: Scene) -> dict[str, float]:
    marks = {"turn ends": scene.request.end}
    if overlap := scene.overlap:
        marks |= {"overlap starts": overlap.words[0].start, "overlap ends": overlap.end}
        if scene.case.scenario == "interrupt":
            marks["clear"] = overlap.keys[0]
    return marks
