"""What DuplexSLA's three channels hold for each task: a dialogue, or the delayed transcript of one of its sides."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain

from bothways.clock import BLOCK_S, block_at, end_of
from bothways.dialogue import Dialogue, Reply, Word
from bothways.layouts.form import Form, Task
from bothways.layouts.interleaved import Order
from bothways.layouts.sla import Block, Layout, Settings, pronounce
from bothways.layouts.vocabulary import Vocabulary

PROMPTS: dict[Task, str] = {
    "dialogue": "Talk with the user.",
    "user": "Write down what the user says.",
    "assistant": "Write down what you say.",
}
LONGEST_ANCHOR = 24
"""Text tokens in one block, where the text runs ahead by words."""


class Channels:
    def __init__(self, vocabulary: Vocabulary, form: Form, phones: Callable[[str], Sequence[int]] = pronounce) -> None:
        self.vocabulary, self.form, self.phones = vocabulary, form, phones
        self.layout = Layout(vocabulary, Settings(form.action_budget, form.words_ahead or None), phones)
        self.order = Order(form, vocabulary.text_tokens)
        self.longest_block = 16 + 2 * form.action_budget + LONGEST_ANCHOR * bool(form.words_ahead)
        """In positions, without notes."""
        self._spell = lru_cache(1 << 14)(vocabulary.words)

    def prompt(self, task: Task, signatures: Iterable[str] = (), instructions: Iterable[str] = ()) -> list[int]:
        """What comes before the first block."""
        notes = [*map(self.layout.signature, signatures), *(self.layout.note("instructions", i) for i in instructions)]
        return [self.vocabulary.first, *self._spell(PROMPTS[task]), *chain(*notes)]

    def blocks(self, dialogue: Dialogue, task: Task = "dialogue") -> list[Block]:
        if task == "user":
            return self.layout.blocks(Dialogue(dialogue.seconds), self._user_words(dialogue))
        if task == "assistant":
            heard = [w for reply in dialogue.assistant for w in reply.words if w.start < reply.end]
            # A block's sound begins as the block ends.
            words = [(word.start - BLOCK_S + 1e-3, self._spell(word.text)) for word in heard]
            return self.layout.blocks(Dialogue(dialogue.seconds, assistant=dialogue.assistant), words)
        words, actions = self._user_words(dialogue) if self.form.transcribes else [], dialogue.actions
        if words:
            # A call follows the transcript of the words that asked for it, and so can copy from them.
            ends = [word.end for speech in dialogue.user for word in speech.words]
            actions = [
                replace(a, t=max([a.t, *(self._due(end) for end in ends if end <= a.t and a.arguments is not None)]))
                for a in actions
            ]
        dialogue = replace(dialogue, actions=actions, notes=[n for n in dialogue.notes if n.kind != "instructions"])
        return self._in_text(dialogue, words) if self.form.calls == "text" else self.layout.blocks(dialogue, words)

    def _due(self, end: float) -> float:
        return end_of(block_at(end) + self.form.delay)

    def _user_words(self, dialogue: Dialogue) -> list[tuple[float, list[int]]]:
        words: list[Word] = [word for speech in dialogue.user for word in speech.words]
        return [(self._due(word.end), self._spell(word.text)) for word in words]

    def _in_text(self, dialogue: Dialogue, transcript: list[tuple[float, list[int]]]) -> list[Block]:
        """A call takes the anchor's place as soon as it is due. Sound waits only when its own words are held up."""
        labels = [action for action in dialogue.actions if action.arguments is None]
        blocks = self.layout.blocks(replace(dialogue, assistant=[], actions=labels), transcript)
        ordered = sorted(dialogue.actions, key=lambda action: action.t)
        calls = deque((block_at(a.t), self.layout.action(a)) for a in ordered if a.arguments is not None)
        replies, reply, index = deque(dialogue.assistant), None, 0
        while calls or replies or reply:
            if index == len(blocks):
                blocks.append(Block(speech=self.layout.silent))
            block = blocks[index]
            if calls and calls[0][0] <= index:
                call = calls[0][1]
                block.text, call[:] = call[: self.form.action_budget], call[self.form.action_budget :]
                if not call:
                    calls.popleft()
            elif reply and reply.is_over(index):
                reply = None
            elif reply or (replies and block_at(replies[0].start) <= index):
                reply = reply or _Stalled(self, replies.popleft())
                block.text = reply.write()
            if reply:
                block.speaking, block.speech = True, reply.sound() or self.layout.silent
            index += 1
        return blocks


class _Stalled:
    """A reply whose text may be held up."""

    def __init__(self, channels: Channels, reply: Reply) -> None:
        v, self._stop = channels.vocabulary, None if reply.stop is None else block_at(reply.stop)
        spoken = list(channels.layout.spoken(replace(reply, stop=None)))
        self._text, self._written = deque(text for text, _ in spoken if text), 0
        self._sound: deque[tuple[int, tuple[int, ...]]] = deque()
        """Each block's speech, with the number of text tokens that it waits for."""
        for step, ((_, speech), usual) in enumerate(zip(spoken, accumulate(len(t) for t, _ in spoken), strict=True)):
            begun = [word for word in reply.words if word.start < reply.start + (step + 1) * BLOCK_S]
            self._sound.append((min(usual, sum(len(v.words(word.text)) for word in begun)), speech))

    def is_over(self, index: int) -> bool:
        return not (self._text or self._sound) or (self._stop is not None and index >= self._stop)

    def write(self) -> list[int]:
        text = self._text.popleft() if self._text else []
        self._written += len(text)
        return text

    def sound(self) -> tuple[int, ...] | None:
        return self._sound.popleft()[1] if self._sound and self._sound[0][0] <= self._written else None
