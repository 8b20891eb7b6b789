"""The small BayLing model's tokens: its backbone's text, the state tokens, the voice's phones and the ear's codes."""

from bothways.layouts.bayling import Ids, Ratio
from bothways.layouts.vocabulary import Vocabulary
from bothways.voices.phones import SPEECH_VOCAB

EAR_CODES = 2048
STATES = ("[SILENCE]", "[ASSISTANT]", "[PAD]", "[EPAD]")
ADDED = [*STATES, *(f"<|phone_{i}|>" for i in range(SPEECH_VOCAB)), *(f"<|user_{i}|>" for i in range(EAR_CODES))]


def small_ids(vocabulary: Vocabulary) -> Ids:
    first = vocabulary.text_tokens
    speech = range(first + len(STATES), first + len(STATES) + SPEECH_VOCAB)
    user = range(speech.stop, speech.stop + EAR_CODES)
    return Ids(first, first + 1, first + 2, first + 3, user, speech, vocabulary.reply_tokens[:-1])


def small_ratio(user: int, text: int) -> Ratio:
    """Phones come twice as fast as the ear's codes, and Piper needs a few words before it can begin."""
    return Ratio(user, text, 2 * user, lead=min(4, text))
