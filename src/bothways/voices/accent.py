# ruff: noqa: RUF001
"""Our phones as the espeak symbols that a Piper voice was trained on.

Several American voices, LJSpeech among them, were trained on espeak's British spelling of their speech.
"""

import re

from bothways.voices.phones import STRESS, is_vowel

_BRITISH = {"æ": "a", "oʊ": "əʊ", "ɔ": "ɒ", "ɚ": "ə"}
_BRITISH_BEFORE_R = {"ɛ": "eə", "ɪ": "iə", "ʊ": "ʊə"}
_SHORT_O = {
    "ɑː": re.compile("o|wa|qua"),
    "ɑːɹ": re.compile("orr"),
    "ʌ": re.compile("^(of|was|what|from|because|one|none|once)($|n?'|ever)"),
}
"""The spellings in which a sound is the British vowel of "lot"."""
_BEFORE_VOWEL = {"the": "ɪ", "to": "ʊ"}


def symbols_of(word: str, phones: tuple[str, ...], following: str, british: bool) -> list[str]:
    """The symbols for each phone of a word, given the phone that follows it. A British silent r has none."""
    symbols = []
    word, around = word.lower(), ("", *phones, following, "")
    for i, phone in enumerate(phones):
        previous, after, later = around[i], around[i + 2], around[i + 3]
        bare = phone.lstrip(STRESS)
        symbol = _british(word, bare, after, i + 2 >= len(phones) or not is_vowel(later)) if british else bare
        if is_vowel(after):
            if bare in ("ɚ", "ɜː"):
                symbol += "ɹ"
            elif bare == "ə":
                symbol = _BEFORE_VOWEL.get(word, symbol)
            elif bare == "t" and not british and is_vowel(previous) and after[0] not in STRESS:
                symbol = "ɾ"
        symbols.append(phone.removesuffix(bare) + symbol)
    return symbols


def _british(word: str, phone: str, after: str, after_ends_syllable: bool) -> str:
    if phone == "ɹ":
        return phone if is_vowel(after) else ""
    if after == "ɹ" and after_ends_syllable and phone in _BRITISH_BEFORE_R:
        return _BRITISH_BEFORE_R[phone]
    spelling = _SHORT_O.get(phone + after if after == "ɹ" else phone)
    return "ɒ" if spelling and spelling.search(word) else _BRITISH.get(phone, phone)
