"""The `bothways` command. Each subcommand imports what it needs, so that `--help` is instant."""

import logging
import sys

import typer

from bothways.bases import ModelError
from bothways.cli import bench, bench_quality, bench_tools, show, talking, teach, training

app = typer.Typer(
    help="A voice model that listens, speaks and acts at the same time.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(talking.app)
app.add_typer(training.app)
app.add_typer(teach.app)
app.add_typer(show.app)
bench.app.add_typer(bench_quality.app)
bench.app.add_typer(bench_tools.app)
app.add_typer(bench.app, name="bench")

EXTRAS = dict.fromkeys(("torch", "transformers", "scipy", "num2words"), "train")
EXTRAS |= dict.fromkeys(("jiwer", "loguru", "pipecat", "silero_vad", "yaml"), "bench")


def main() -> None:
    logging.getLogger("bothways").addHandler(logging.StreamHandler())
    logging.getLogger("bothways").setLevel(logging.INFO)
    try:
        app()
    except (ValueError, ModelError, OSError) as error:
        sys.exit(f"bothways: {error}")
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        sys.exit(f"bothways: this command needs {error.name}: install bothways with the [{EXTRAS[error.name]}] extra")
