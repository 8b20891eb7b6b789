"""The docs name only what exists, and their examples run."""

import ast
import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import tiny
import typer
from conftest import quiet
from markdown_it import MarkdownIt

import bothways
from bothways.audio import write_wav
from bothways.bench.own import read_cases
from bothways.cli import app
from bothways.corpus.chats import script_of
from bothways.train import prepared
from bothways.train.recipe import names, read_recipe

ROOT = Path(__file__).parents[1]
SMALLER = {"range(20)": "range(2)", "minutes=2, row=16384": 'steps=2, row=64, backbone="backbone"'}
PAGES = {
    page: MarkdownIt("commonmark").enable("table").parse(page.read_text())
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
}


def blocks(language):
    return [
        pytest.param(token.content, id=f"{page.name}:{token.map[0] + 1}")
        for page, tokens in PAGES.items()
        for token in tokens
        if token.type == "fence" and token.info == language
    ]


def spans(page, *kinds):
    return [span for token in PAGES[page] for span in token.children or () if span.type in kinds]


def anchors(page):
    tokens = PAGES[page]
    titles = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def defined(node):
    """A module's or a class's own names."""
    for child in node.body:
        for target in getattr(child, "targets", [getattr(child, "target", child)]):
            yield getattr(target, "name", getattr(target, "id", None)), child


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for span in spans(page, "link_open", "image"):
        if "://" not in (link := span.attrs.get("href") or span.attrs["src"]):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_papers_page_names_code_and_tests_that_exist():
    tests = re.findall(r"^def (test_\w+)", "".join(map(Path.read_text, ROOT.glob("tests/*.py"))), re.MULTILINE)
    named = [span.content for span in spans(ROOT / "docs/papers.md", "code_inline")]
    assert not {name for name in named if name.startswith("test_")} - set(tests)
    for name in (name for name in named if "/" in name):
        path, _, symbol = name.removeprefix("src/bothways/").partition(": ")
        file = ROOT / "src/bothways" / path
        assert file.exists(), name
        node = symbol and ast.parse(file.read_text())
        for part in filter(None, symbol.split(".")):
            node = dict(defined(node)).get(part)
            assert node, name


@pytest.mark.parametrize("block", blocks("sh"))
def test_commands_parse(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in re.findall(r"(?:^|/|-m )bothways (.*)", block.replace("\\\n", " "), re.MULTILINE):
        plain = re.sub(r"[][]", "", line).replace(" N ", " 16 ").replace(" /", " ")
        command, words = typer.main.get_command(app), shlex.split(plain, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        # Any word may be a path that must exist.
        for path in map(Path, words):
            assert path.parts[:1] != ("examples",) or (ROOT / path).exists(), line
            (path.parent if path.suffix else path).mkdir(parents=True, exist_ok=True)
            path.touch()
        recipe = command.make_context(command.name, words).params.get("recipe")
        assert recipe in (None, *names()) or recipe.endswith(".toml"), line
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"\.\[(\w+)\]", block)) <= set(extras)


@pytest.mark.parametrize("block", blocks("toml"))
def test_recipes_are_valid(block, tmp_path):
    (tmp_path / "mine.toml").write_text(block)
    read_recipe(tmp_path / "mine.toml")


@pytest.mark.parametrize("block", blocks("json"))
def test_files_are_valid(block, tmp_path):
    content, file = json.loads(block), tmp_path / "example.json"
    file.write_text(block)
    if isinstance(content, list):
        assert bothways.load_tools(file)
    elif "messages" in content:
        assert script_of("example", content).exchanges
    elif "audio" in content:
        write_wav(tmp_path / content["audio"], [quiet(1) + 0.1], 1)
        offered = [bothways.Tool(call["name"], parameters={"type": "object"}) for call in content["calls"]]
        assert read_cases(file, offered, 0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What the examples take for granted: recordings, a backbone, and examples that were prepared for it."""
    folder = tmp_path_factory.mktemp("docs")
    for name in ("one.wav", "two.wav", "question.wav"):
        write_wav(folder / name, [quiet(0.5)], 1)
    tiny.language_model(folder / "backbone", vocab_size=1024)
    prepared.write(folder / "prepared", tiny.TOKENS, tiny.examples(8))
    return folder


@pytest.mark.parametrize("block", blocks("python"))
def test_python_runs(block, folder, model, monkeypatch):
    """What the README's example does with real speech is checked in test_reply.py."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(bothways, "load", lambda: model, raising=False)
    for large, small in SMALLER.items():
        block = block.replace(large, small)
    exec(block, {"__name__": "example", "folder": folder / "backbone"})
