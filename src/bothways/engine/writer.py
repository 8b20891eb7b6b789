"""The text of a reply, kept just ahead of its sound."""

import numpy as np

from bothways.dialogue import ON_IT
from bothways.engine.decoder import Decoder, softmax
from bothways.engine.delegation import Dictation
from bothways.engine.mouths import Wording
from bothways.layouts.folded import Context
from bothways.layouts.vocabulary import Mark, Vocabulary
from bothways.tools.delegate import ACKNOWLEDGEMENT
from bothways.voices.speech import Speech

LONGEST_REPLY = 320
"""Tokens after which a reply ends with its sentence, or at the latest 40 tokens on."""
HAND_OVER_ABOVE = 0.001


def hand_over(v: Vocabulary, context: Context, speech: Speech, decoder: Decoder) -> None:
    """When the application wants every answer from the back end, the least leaning that way opens the reply so."""
    slot, opening = context.text(), v.words(ACKNOWLEDGEMENT)
    logits = decoder.text_logits(slot)
    will_call = slot.among[int(logits.argmax())] in (opening[0], v.words(ON_IT)[0])
    if not will_call and softmax(logits)[np.searchsorted(slot.among, opening[0])] > HAND_OVER_ABOVE:
        for token in (*opening, v[Mark.END]):
            context.write(token)
        speech.write(ACKNOWLEDGEMENT)
        speech.end()


def compose(v: Vocabulary, context: Context, speech: Speech, decoder: Decoder) -> None:
    """The backbone's own words."""
    end, wording = v[Mark.END], Wording(v)
    while speech.wants_text and (reply := context.reply):
        enough = len(reply) > LONGEST_REPLY + (0 if v.decode(reply[-1:]).endswith(tuple(".!?")) else 40)
        context.write(token := end if enough else decoder.sample(context.text(), reply))
        if token == end:
            speech.end()
        elif text := wording.add([token]):
            speech.write(text)


def take_down(v: Vocabulary, context: Context, speech: Speech, source: Dictation) -> None:
    """A back end's words, as far as they have come. The backbone reads them as its own."""
    while speech.wants_text and source.has_words:
        speech.write(f"{(word := source.next_word())} ")
        for token in v.words(word) if len(context.reply or ()) < LONGEST_REPLY else ():
            context.write(token)
    if speech.wants_text and source.is_spent:
        speech.end()
        context.write(v[Mark.END])
