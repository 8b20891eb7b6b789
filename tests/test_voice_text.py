# ruff: noqa: RUF001
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bothways.voices.accent import symbols_of
from bothways.voices.lexicon import phones_of, pronounce
from bothways.voices.phones import PHONES, SILENT, SPEECH_VOCAB
from bothways.voices.reader import Reader
from bothways.voices.spoken import spoken_text

ODD_WORDS = st.text("0123456789$£.,:-–/%°+()' akmMsthPA", max_size=24) | st.text(max_size=24)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("$3.50 or £20", "three dollars and fifty cents or twenty pounds"),
        ("$1.01, $0.99", "one dollar and one cent, ninety nine cents"),
        ("$2.5 million", "two point five million dollars"),
        ("$5-$10", "five to ten dollars"),
        ("3:05 PM, 7:00, 15:30", "three oh five P M, seven o'clock, fifteen thirty"),
        ("7:00 a.m. or 9am-5pm.", "seven A M or nine A M to five P M."),
        ("January 2, 2027", "January second, twenty twenty seven"),
        ("2027-01-02", "January second, twenty twenty seven"),
        ("May 3rd or Jan. 5", "May third or January fifth"),
        ("in 1905, 2005 and the 1990s", "in nineteen oh five, two thousand five and the nineteen nineties"),
        ("1500 meters", "one thousand five hundred meters"),
        ("(555) 123-4567", "five five five, one two three, four five six seven"),
        ("555-010-0199", "five five five, zero one zero, zero one nine nine"),
        ("-3.14 or .5", "minus three point one four or point five"),
        ("50% at 72°F, -1°C", "fifty percent at seventy two degrees Fahrenheit, minus one degree Celsius"),
        ("10-20 km, 1 kg, 5ft", "ten to twenty kilometers, one kilogram, five feet"),
        ("500-1000", "five hundred to one thousand"),
        ("2 3/4 cups", "two and three quarters cups"),
        ("2,000,021st 3,400,000", "two million twenty first three million four hundred thousand"),
        ("2 + 2 = 4", "two plus two equals four"),
        ("Ask Dr. Lee or Mr. J. Smith on Main St.", "Ask doctor Lee or mister J Smith on Main street."),
        ("tea, e.g. green, etc. Then go", "tea, for example green, et cetera. Then go"),
        ("“Café” isn’t naïve", "Cafe isn't naive"),
        ("## **Bold** <b>and</b> [link](http://a.b/c) 😀 ❤️ :)", "Bold and link"),
        ("Wait—what?!", "Wait, what?"),
    ],
)
def test_text_is_said_as_people_say_it(written, said):
    assert spoken_text(written) == said


@pytest.mark.parametrize(
    ("word", "phones"),
    [
        ("Hello,", "h ə l oʊ"),
        ("the", "ð ə"),
        ("can", "k æ n"),
        ("water", "w ɔː t ɚ"),
        ("button", "b ʌ t ə n"),
        ("US", "j uː ɛ s"),
        ("NASA", "n æ s ɐ"),
        ("GPUs", "dʒ iː p iː j uː z"),
        ("Zorblax", "z ɔː ɹ b l æ k s"),
        ("$2", "t uː d ɑː l ɚ z"),
        ("😀", ""),
    ],
)
def test_pronunciation(word, phones):
    assert [PHONES[token] for token in pronounce(word)] == phones.split()


@pytest.mark.parametrize(
    ("word", "following", "american", "british"),
    [
        ("water", "", "wˈɔːɾɚ", "wˈɔːtə"),
        ("stop", "", "stˈɑːp", "stˈɒp"),
        ("care", "", "kˈɛɹ", "kˈeə"),
        ("car", "ɪ", "kˈɑːɹ", "kˈɑːɹ"),
        ("the", "ˈæ", "ðɪ", "ðɪ"),
    ],
)
def test_phones_are_spelled_as_espeak_spells_them(word, following, american, british):
    assert ["".join(symbols_of(word, phones_of(word), following, uk)) for uk in (False, True)] == [american, british]


@pytest.mark.parametrize(("text", "phones"), [("Got it.", "ɡˈɑːt ɪt"), ("Yes I can", "jˈɛs aɪ kˈæn")])
def test_a_clause_ends_with_a_stress(text, phones):
    reader = Reader()
    reader.text = text
    reader.end()
    while reader.read():
        pass
    assert " ".join("".join(word.phones) for word in reader.words) == phones


@settings(derandomize=True, max_examples=400, deadline=None)
@given(ODD_WORDS)
def test_any_text_gives_valid_tokens(text):
    assert not any(char.isdigit() for char in spoken_text(text))
    assert all(SILENT < token < SPEECH_VOCAB for word in text.split() for token in pronounce(word))
