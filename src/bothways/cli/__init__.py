"""The `bothways` command. Each subcommand imports what it needs, so that `--help` is instant."""

import logging
import sys

import typer

from bothways.bases import ModelError
from bothways.cli import (
    bench,
    bench_ablations,
    bench_quality,
    bench_serve,
    bench_tools,
    bench_training,
    check,
    show,
    synth,
    talking,
    teach,
    training,
)

app = typer.Typer(
    help="A voice model that listens, speaks and acts at the same time.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(talking.app)
app.add_typer(synth.app)
app.add_typer(training.app)
app.add_typer(teach.app)
app.add_typer(show.app)
app.add_typer(check.app)
bench.app.add_typer(bench_quality.app)
bench.app.add_typer(bench_tools.app)
bench.app.add_typer(bench_serve.app)
bench.app.add_typer(bench_training.app)
bench.app.add_typer(bench_ablations.app, name="ablation")
app.add_typer(bench.app, name="bench")

EXTRAS = dict.fromkeys(("torch", "transformers", "scipy", "num2words", "accelerate", "tensorboard"), "train")
EXTRAS |= dict.fromkeys(("jiwer", "loguru", "pipecat", "silero_vad", "peft"), "bench")
EXTRAS |= {"tiktoken": "gpu", "yaml": "gpu", "ray": "ray"}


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
