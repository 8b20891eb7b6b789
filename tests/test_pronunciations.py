# ruff: noqa: RUF001
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bothways.voices.pronunciations import Pronunciations
from bothways.voices.reader import Reader

ENTRIES = {"Nguyen": "win", "Siobhán": "/ʃɪˈvɔːn/", "La Jolla": "la HOY-ah", "US": "united states"}
TEXT = "Ask nguyen, us or Siobhán's US office in La Jolla. La la"
PLS = """<?xml version="1.0"?><lexicon xmlns="http://www.w3.org/2005/01/pronunciation-lexicon" alphabet="ipa">
<lexeme><grapheme>Nguyen</grapheme><alias>win</alias></lexeme>
<lexeme><grapheme>Siobhán</grapheme><phoneme>ʃɪˈvɔːn</phoneme></lexeme>
<lexeme><grapheme>La Jolla</grapheme><alias>la HOY-ah</alias></lexeme>
<lexeme><grapheme>US</grapheme><alias>united states</alias></lexeme></lexicon>"""


def words(pronunciations, pieces=(TEXT,)):
    reader = Reader(pronunciations)
    for piece in [*pieces, None]:
        if piece is None:
            reader.end()
        else:
            reader.text += piece
        while reader.read():
            pass
    return reader.words


def lines(separator, end="\n"):
    return "".join(f"{word}{separator}{reading}{end}" for word, reading in ENTRIES.items())


def test_listed_words_and_phrases_are_said_as_asked_and_written_as_they_were():
    read = words(Pronunciations(ENTRIES))
    assert [word.text for word in read] == [
        *("Ask", "win", "us", "or", "", "united", "states", "office", "in", "la", "hoy", "ah", "La", "la")
    ]
    assert "".join(read[4].phones) == "ʃɪvˈɔːnz" and (read[1].pause, read[11].pause) == (",", ".")
    assert " ".join(word.written.text for word in read if word.written) == TEXT


@given(st.lists(st.integers(0, len(TEXT)), max_size=6).map(sorted))
def test_how_the_text_is_cut_does_not_matter(cuts):
    pieces = [TEXT[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert words(Pronunciations(ENTRIES), pieces) == words(Pronunciations(ENTRIES))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", f"# Names\n\n{lines(' = ')}".encode()),
        ("a.CSV", ("Word,Pronunciation\r\n" + lines(",", "\r\n") + ",\r\n").encode("utf-8-sig")),
        ("a.csv", lines(";").encode()),
        ("a.tsv", lines("\t", "\r\n").encode("utf-16")),
        ("a.JSON", json.dumps(ENTRIES).encode("utf-8-sig")),
        ("a.pls", PLS.encode()),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert words(Pronunciations.read(tmp_path / name)) == words(Pronunciations(ENTRIES))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "a = b\nalone", "line 2"),
        ("a.txt", "Xhosa = /ǁosa/", "'Xhosa': 'ǁ' is not an IPA symbol"),
        ("a.txt", "a = ...", "no sound"),
        ("a.json", "[1]", "must map"),
        ("a.json", '{"a": 1}', "both as text"),
        ("a.pls", "<lexicon>", "line 1"),
    ],
)
def test_a_bad_file_is_named_with_the_place(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        Pronunciations.read(tmp_path / name)
