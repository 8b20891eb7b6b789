"""`bothways synth`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bothways.cli.options import BackendModel, Seed

app = typer.Typer()


@app.command()
def synth(
    out: Annotated[Path, Option(file_okay=False, help="Then works as --data. Run again to resume.")],
    source: Annotated[
        Path | None,
        Argument(exists=True, help="Chats as OpenAI JSONL, a folder of stereo recordings, or a manifest of them."),
    ] = None,
    seed: Seed = 0,
    takes: Annotated[int | None, Option(min=1, max=64, help="Samples from each chat.  [default: 4]")] = None,
    voice: Annotated[
        list[str] | None, Option(metavar="NAME", help="A voice for the users; repeat it. Default: three of Piper's.")
    ] = None,
    assistant_voice: Annotated[str | None, Option(metavar="NAME", help="Default: the default model's.")] = None,
    noise: Annotated[Path | None, Option(exists=True, file_okay=False, help="A folder of noise recordings.")] = None,
    roughness: Annotated[float | None, Option(min=0, max=1, help="The chance of noise.  [default: 0.6]")] = None,
    punctual: Annotated[bool, Option("--punctual", help="The assistant is never late, and never wrong.")] = False,
    backend: Annotated[
        str | None,
        Option(metavar="URL", help="An OpenAI-compatible server that writes plans and finds trigger words."),
    ] = None,
    backend_model: BackendModel = None,
    whisper: Annotated[str | None, Option(metavar="NAME|DIR", help="Default: openai/whisper-base.")] = None,
    workers: Annotated[int, Option(min=1, help="Processes. More than one needs the ray extra.")] = 1,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")] = None,
    count: Annotated[int | None, Option(min=1, help="With no SOURCE: how many dialogues.  [default: 100]")] = None,
    data: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="With no SOURCE: a corpus folder, for more text.")
    ] = None,
    audio: Annotated[bool, Option("--audio", help="With no SOURCE: also write two-channel WAV files.")] = False,
) -> None:
    """Make timed two-channel dialogues from chats or recordings, or with no SOURCE from the default model's scripts."""
    settings: dict[str, object] = {"takes": takes, "voices": voice or None, "assistant_voice": assistant_voice}
    settings |= {"noise": noise and noise.resolve(), "punctual": punctual or None, "whisper": whisper}
    settings |= {"roughness": roughness, "backend": backend, "backend_model": backend_model}
    given = {name: value for name, value in settings.items() if value is not None}
    if source is None:
        from bothways.data.synth import synthesise

        if given or ray or workers > 1:
            raise ValueError("with no SOURCE, synth takes only --out, --count, --data, --audio and --seed")
        return synthesise(out, count or 100, data, audio, seed)

    from bothways.corpus.jobs import Options
    from bothways.corpus.pipeline import build, reported

    if count or data or audio:
        raise ValueError("--count, --data and --audio are for synth with no SOURCE")
    if backend_model and not backend:
        raise ValueError("--backend-model needs --backend URL")
    options = Options.model_validate({"seed": seed, **given})
    corpus = reported(build(source.absolute() if ray else source, out, options, workers, ray), source)
    typer.echo(f"{len(corpus)} samples, {corpus.seconds / 60:.1f} minutes, are in {out}")
