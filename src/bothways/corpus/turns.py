"""Turns, interruptions and backchannels from the timed words of two channels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from bothways.clock import BLOCK_S
from bothways.corpus.activity import Span
from bothways.data.talker import NODS
from bothways.data.timing import SURE_AFTER_S
from bothways.dialogue import Action, Dialogue, Reply, Speech, Word
from bothways.ears.whisper import plain

BREATH_S, PAUSE_S = 0.4, 1.6
"""A turn ends at a gap of the first length if the other side speaks in it, and at one of the second in any case."""
OVERLAP_S = 0.4
"""Less than this is an ordinary change of turn."""
YIELD_S = 3.0
"""A reply that ends this soon after the user broke in, and at most a second after them, gave way."""
PIECE_S = 60
_TIMES = ("start", "end", "t", "due", "stop", "stop_due")
_NODS = {plain(nod) for nod in NODS}


def dialogue(
    seconds: float, user: list[Word], assistant: list[Word], noises: Sequence[Span] = (), starts: Sequence[float] = ()
) -> Dialogue:
    """`starts` are those of replies, where they are known. The assistant's own backchannels are left out."""
    theirs = _turns(user, assistant)
    ours = _turns(assistant, [word for turn in theirs if not _is_nod(turn) for word in turn], starts)
    talking = [(word.start, after.start) for word, after in pairwise(user) if after.start < word.end + PAUSE_S]
    ours = [turn for turn in ours if not (_is_nod(turn) and any(a <= turn[0].start < b for a, b in talking))]
    # Without those backchannels, a turn that they broke up is whole again.
    theirs = _turns(user, [word for turn in ours for word in turn])
    speeches = [Speech(turn[0].start, turn[-1].end, turn) for turn in theirs]
    found = Dialogue(seconds, speeches, [Reply(turn, None) for turn in ours])
    asking, idle = list(speeches), 0.0
    for reply in found.assistant:
        before = [speech for speech in asking if speech.start < reply.start]
        due = before[-1].end + SURE_AFTER_S if before else reply.start
        if due < reply.start + OVERLAP_S:
            reply.due = min(max(due, idle), reply.start)
        found.actions.append(Action(reply.start, "response"))
        asking = asking[len(before) :]
        for speech in [speech for speech in [*before[-1:], *asking] if _overlaps(speech, reply)]:
            if (action := _reaction(speech, reply)) is not None:
                found.actions.append(action)
                if action.name == "interrupt":
                    break
                asking = [other for other in asking if other is not speech]
        idle = reply.end + BLOCK_S
    apart = (span for span in noises if not any(s.start < span[1] and span[0] < s.end for s in speeches))
    found.user = sorted([*speeches, *(Speech(*span, []) for span in apart)], key=lambda speech: speech.start)
    return found


def _overlaps(speech: Speech, reply: Reply) -> bool:
    return min(speech.end, reply.end) > reply.start + OVERLAP_S / 2 and speech.start < reply.end - OVERLAP_S


def _reaction(speech: Speech, reply: Reply) -> Action | None:
    began, nod = max(speech.start, reply.start), _is_nod(speech.words)
    if not nod and reply.end < min(began + YIELD_S, speech.end + 1):
        clear = next(word.end for word in speech.words if word.end > began)
        reply.stop, reply.stop_due, reply.dictated = reply.end, min(clear, reply.end), True
        return Action(reply.end, "interrupt")
    due = speech.end + SURE_AFTER_S
    if speech.start > reply.start and (nod or (len(speech.words) <= 3 and due + 1 < reply.end)):
        return Action(min(due, max(speech.end, reply.end - BLOCK_S)), "backchannel", due=due)
    return None


def _is_nod(words: list[Word]) -> bool:
    texts = [plain(word.text) for word in words]
    return " ".join(texts) in _NODS or (len(texts) <= 3 and _NODS.issuperset(texts))


def _turns(words: list[Word], others: list[Word], starts: Sequence[float] = ()) -> list[list[Word]]:
    turns: list[list[Word]] = []
    for word in words:
        since = turns[-1][-1].end if turns else -PAUSE_S
        gap = word.start - since
        answered = gap >= BREATH_S and any(since < (w.start + w.end) / 2 < word.start for w in others)
        if gap >= PAUSE_S or answered or (gap >= BLOCK_S and any(since < t < word.end for t in starts)):
            turns.append([])
        turns[-1].append(word)
    return turns


def pieces(whole: Dialogue) -> Iterator[tuple[float, Dialogue]]:
    """Cut after every minute or so, in a quiet before the user speaks. Each comes with its start."""
    turns = [(s.start, s.end) for s in whole.user] + [(reply.start, reply.end) for reply in whole.assistant]
    calls = sorted(action.t for action in whole.actions if action.arguments is not None)
    turns += zip(calls, (note.t for note in whole.notes if note.kind == "result"), strict=False)
    cuts = [0.0]
    for speech in whole.user:
        t = round(speech.start - BLOCK_S, 2)
        if speech.words and cuts[-1] + PIECE_S < t < whole.seconds - PIECE_S / 4:
            cuts += [t] * (not any(start <= t <= end + BLOCK_S for start, end in turns))
    for start, end in pairwise([*cuts, whole.seconds]):
        yield start, _part(whole, start, end)


def _part(whole: Dialogue, start: float, end: float) -> Dialogue:
    def moved(record: Any) -> Any:
        times = {name: t for name, t in vars(record).items() if name in _TIMES and t is not None}
        words = {"words": list(map(moved, record.words))} if hasattr(record, "words") else {}
        return replace(record, **{name: max(0, round(t - start, 3)) for name, t in times.items()}, **words)

    def within(t: float) -> bool:
        return start <= t and (t < end or end == whole.seconds)

    return replace(
        whole,
        seconds=end - start,
        user=[moved(speech) for speech in whole.user if within(speech.start)],
        assistant=[moved(reply) for reply in whole.assistant if within(reply.start)],
        actions=[moved(action) for action in whole.actions if within(action.t)],
        notes=[moved(note) for note in whole.notes if within(note.t) or (note.kind == "instructions" and note.t < end)],
    )
