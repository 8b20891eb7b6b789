"""The server as a Ray Serve application: `serve run bothways.server.cluster:build replicas=2`."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field
from ray import serve
from ray.serve.config import RequestRouterConfig
from ray.serve.request_router import FIFOMixin, PendingRequest, RequestRouter, RunningReplica
from starlette.applications import Starlette

from bothways.model import load
from bothways.server import guard, host
from bothways.server.app import create_app
from bothways.server.service import LOG, Limits
from bothways.tools.backend import Backend
from bothways.tools.files import open_tools

KEY_VARIABLE = "BOTHWAYS_API_KEY"
SPARE_REQUESTS = 32
"""Ray would queue a request that a replica has no room for. With room, a caller is told "busy", and the page loads."""
Names = Annotated[list[str], BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)]
Opener = Callable[[], AbstractContextManager[Starlette]]


class Arguments(BaseModel, extra="forbid"):
    """All but the first two are the options of `bothways serve`, for each replica."""

    replicas: int = Field(default=1, ge=1)
    cpus: int = Field(default=2, ge=1)
    calls: int = Field(default=2, ge=1)
    model: str = "default"
    voice: Names = []
    pronunciations: Path | None = None
    tools: Path | None = None
    mcp: Path | None = None
    backend: str | None = None
    backend_model: str | None = None
    backend_all: bool = False
    allow_origin: Names = []
    drain: float = Field(default=25, ge=0)
    backlog: float = Field(default=2, ge=0.5)
    log_transcripts: bool = False


class LeastBusy(FIFOMixin, RequestRouter):
    """Ray's own router compares two replicas and prefers its own node's, so it would pass over free ones."""

    async def choose_replicas(
        self, candidate_replicas: list[RunningReplica], pending_request: PendingRequest | None = None
    ) -> list[list[RunningReplica]]:
        return [candidate_replicas]


class Replica:
    def __init__(self, opener: Opener) -> None:
        self._stack = ExitStack()
        self._app = self._stack.enter_context(opener())

    def __serve_build_asgi_app__(self) -> Starlette:
        return self._app

    def check_health(self) -> None:
        if self._app.state.engine.is_stuck:
            raise RuntimeError("the engine is stuck")

    def __del__(self) -> None:
        self._stack.close()


def build(arguments: Arguments) -> serve.Application:
    """Files and keys are read on each replica's machine, so that no key passes through Ray's settings."""
    if not arguments.backend and (arguments.backend_model or arguments.backend_all):
        raise ValueError("backend_model and backend_all need backend=URL")
    origins = list(map(guard.origin, arguments.allow_origin))
    return application(partial(_open, arguments, origins, bool(os.environ.get(KEY_VARIABLE))), arguments)


def application(opener: Opener, arguments: Arguments) -> serve.Application:
    """Replicas of whatever `opener` makes with `create_app`."""
    deployment = serve.deployment(
        serve.ingress()(Replica),
        name="bothways",
        num_replicas=arguments.replicas,
        ray_actor_options={"num_cpus": arguments.cpus},
        max_ongoing_requests=arguments.calls + SPARE_REQUESTS,
        graceful_shutdown_timeout_s=arguments.drain,
        request_router_config=RequestRouterConfig.model_validate({"request_router_class": LeastBusy}),
    )
    return deployment.bind(opener)


@contextmanager
def _open(given: Arguments, origins: list[str], needs_key: bool) -> Iterator[Starlette]:
    if not (key := os.environ.get(KEY_VARIABLE)) and needs_key:
        raise ValueError(f"{KEY_VARIABLE} is not set on this replica's machine: set it before `ray start`")
    LOG.addHandler(logging.StreamHandler())
    LOG.setLevel(logging.INFO)
    backend = Backend(given.backend, given.backend_model, everything=given.backend_all) if given.backend else None
    with open_tools(*(paths := [path for path in (given.tools, given.mcp) if path])) as tools:
        model = load(given.model, given.cpus, given.voice, given.pronunciations, calls=given.calls)
        host.settle_memory()
        yield create_app(
            model,
            tools if paths else None,
            key,
            given.calls,
            backend,
            origins=origins,
            limits=Limits(backlog_s=given.backlog),
            log_transcripts=given.log_transcripts,
        )
