# ruff: noqa: RUF001
"""The speech tokens: silence and the phones of General American English, whichever voice renders them."""

import re

VOWELS = (
    *("i", "iː", "ɪ", "ɛ", "æ", "ɑː", "ɔ", "ɔː", "ʊ", "uː", "ʌ", "ə", "ɐ", "ɚ", "ɜː"),
    *("eɪ", "aɪ", "ɔɪ", "aʊ", "oʊ"),
)
CONSONANTS = ("tʃ", "dʒ", *"pbtdkɡfvθðszʃʒhmnŋlɹwj")
STRESS = "ˈˌ"
PAUSES = (",", ".", "?", "!")

SILENT = 0
PHONES = ("", *VOWELS, *CONSONANTS)
"""The phone of each speech token."""
SPEECH_VOCAB = len(PHONES)

_TOKENS = {phone: token for token, phone in enumerate(PHONES)}
_PHONE = re.compile(f"[{STRESS}]?(?:{'|'.join(sorted(PHONES[1:], key=len, reverse=True))})")


def split_phones(ipa: str) -> tuple[str, ...]:
    """The phones in an IPA string, each with its stress mark."""
    return tuple(_PHONE.findall(ipa))


def token_of(phone: str) -> int:
    """The speech token of a phone, stressed or not."""
    return _TOKENS[phone.lstrip(STRESS)]


def is_vowel(phone: str) -> bool:
    return phone.lstrip(STRESS) in VOWELS
