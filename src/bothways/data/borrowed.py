"""Scripts made from a corpus folder's text: varied things that people say, and safe replies to them."""

import random
import re
from functools import cached_property
from pathlib import Path

from bothways.data.corpus import clips, records
from bothways.data.script import Exchange
from bothways.ears.whisper import plain
from bothways.tools.words import words_of

DOUBT = "... actually, I'm not sure."
DOUBT_SHARE = 0.4
EMPTY_WORDS = frozenset(
    words_of(
        "the a an is are was were of in on at by to for from with as and that it has have had been first called known"
    )
)
LISTENING = (
    "I see. Tell me more about that.",
    "Interesting. What would you like to know about it?",
    "I'm not sure I follow. Could you say that another way?",
    "I hear you. Is there something I can do to help?",
)
CANNOT = {
    "I can't get at your bank account, sorry.": "banking",
    "I can't look up your card, sorry. Your bank can help with that.": "credit_cards",
    "I don't have your work records, sorry.": "direct_deposit income payday pto_balance pto_request pto_used w2",
    "I can't make bookings, sorry.": "book_flight book_hotel car_rental restaurant_reservation uber",
    "I can't check the weather, sorry. I'm not connected to the internet.": "weather",
    "I can't look that up, sorry. I'm not connected to the internet.": (
        "exchange_rate flight_status travel_alert traffic how_busy restaurant_reviews order_status"
    ),
    "I can't make calls, sorry.": "make_call",
    "I can't send messages, sorry.": "text share_location",
    "I can't see your calendar, sorry.": "calendar calendar_update meeting_schedule schedule_meeting",
    "I can't place orders, sorry.": "order",
    "I can't look that up for your car, sorry.": "gas_type mpg last_maintenance",
}
ABOUT_ITSELF = re.compile(r"\b(I|I'\w+|my|me|we|we'\w+|our|too|user\w*)\b|[^\w .,'!?-]", re.IGNORECASE)
"""A reply that matches may claim a life, or hold markup."""


def broken_off(question: str, reply: str) -> tuple[str, str, int] | None:
    """A reply's first sentence; the same, broken off at its first new fact; and how many words come before that."""
    words = re.split(r"(?<=[a-z0-9]{2}[.!]) ", reply)[0].split()
    known = {word[:4] for word in plain(question).split()}
    is_old = [all(p in EMPTY_WORDS or p[:4] in known for p in plain(word).split()) for word in words]
    if ABOUT_ITSELF.search(reply) or not 2 <= (stem := [*is_old, False].index(False)) < len(words) < 22:
        return None
    return " ".join(words), " ".join(words[:stem]).rstrip(",") + DOUBT, stem


class Borrowed:
    """Each list is empty if the corpus lacks its set."""

    def __init__(self, corpus: Path | None) -> None:
        self._corpus = corpus

    @cached_property
    def _replies(self) -> list[tuple[dict, str, str]]:
        rows = records(self._corpus, "assistant-replies")
        return [(row, row["messages"][0]["content"], row["messages"][-1]["content"]) for row in rows]

    @cached_property
    def chat(self) -> list[Exchange]:
        """Users' statements, with replies that pick up one of their words."""
        return [
            Exchange(user, reply)
            for row, user, reply in self._replies
            if row["kind"] == "chat" and row["source"] != "clinc150" and not re.search(r"\?|\[|user", user)
            if len(user.split()) < 30 and 4 < len(reply.split()) < 25 and not ABOUT_ITSELF.search(reply)
            if {word for word in plain(user).split() if len(word) > 4} & set(plain(reply).split())
        ]

    @cached_property
    def stories(self) -> list[Exchange]:
        return [
            Exchange(user, " ".join(reply.split()))
            for row, user, reply in self._replies
            if row["kind"] == "long" and 70 < len(reply.split()) < 150 and reply[0].isupper()
            if not re.search(r"[^\w\s.,'!?-]|\bI\b", reply)
        ]

    @cached_property
    def questions(self) -> list[tuple[str, str, str | None]]:
        """Trivia, the first sentence of the base model's own answer, and that broken off unless known to be right."""
        return [
            (user, found[0], None if row["has_answer"] else found[1])
            for row, user, reply in self._replies
            if "has_answer" in row and (found := broken_off(user, reply))
        ]

    def trivia(self, rng: random.Random) -> Exchange:
        """Some answers break off at their first new fact. The model then goes on only where it finds one likelier."""
        user, reply, doubted = rng.choice(self.questions)
        return Exchange(user, doubted if doubted and rng.random() < DOUBT_SHARE else reply)

    @cached_property
    def impossible(self) -> list[Exchange]:
        replies = {topic: reply for reply, topics in CANNOT.items() for topic in topics.split()}
        return [
            Exchange(row["text"], reply)
            for index, row in enumerate(records(self._corpus, "clinc150", "train"))
            if (reply := replies.get(row["intent"]) or (index % 8 == 0 and replies.get(row["domain"])))
        ]

    @cached_property
    def sentences(self) -> list[str]:
        """Read-aloud statements, but none that a test clip says."""
        tested = clips(self._corpus, "common-voice-sample", held_out=True) if self._corpus else []
        banned = {plain(clip.text) for clip in tested}
        texts = [row["text"] for row in records(self._corpus, "common-voice-sentences")]
        return [text for text in texts if text.endswith(".") and plain(text) not in banned]

    def remark(self, rng: random.Random) -> Exchange:
        """Talk that asks for nothing, now and then going on for many sentences."""
        text = " ".join(rng.choices(self.sentences, k=rng.choice([1] * 12 + [3, 4, 7])))
        return Exchange(text, rng.choice(LISTENING))
