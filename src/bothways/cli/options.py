"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from bothways.model import Model
    from bothways.tools.tool import Tool

ModelName = Annotated[str, Option("--model", metavar="NAME|DIR", help="'default', or a folder that train wrote.")]
ToolsFile = Annotated[Path | None, Option("--tools", help="A JSON list of function tools, in place of the home's.")]
Instructions = Annotated[str, Option(help="A name, rules or facts for the assistant.")]
Corpus = Annotated[Path, Option("--data", exists=True, file_okay=False, help="A corpus folder.")]
Seed = Annotated[int, Option(min=0)]
Port = Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")]
JsonFile = Annotated[Path | None, Option("--json", help="Also write the figures here.")]


def load_model(model: str, tools: Path | None) -> "tuple[Model, list[Tool] | None]":
    from bothways import load, load_tools

    offered = load_tools(tools) if tools else None
    return load(model), offered
