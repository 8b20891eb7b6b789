"""What all of a server's callers share: the model, the limits, the metrics and the log."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from bothways.model import Model
from bothways.tools.backend import Backend
from bothways.tools.tool import Tool

LARGEST_MESSAGE = 4 << 20
LONGEST_TEXT = 100_000
"""Characters in any message but audio and a session's settings."""
LONGEST_CALL_S = 24 * 3600
LOG = logging.getLogger("bothways.server")
_SECONDS = (0.01, 0.02, 0.04, 0.08, 0.16, 0.24, 0.32, 0.4, 0.5, 0.64, 0.8, 1, 1.5, 2, 4)


@dataclass(frozen=True)
class Limits:
    backlog_s: float = 2
    """Audio that has waited this long for the engine is dropped."""
    ahead_s: float = 120
    """How much audio may wait, when it is sent faster than real time."""
    patience_s: float = 2
    """A caller that cannot be reached for this long is dropped."""
    idle_s: float = 300


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "bothways", "registry": self.registry}
        timed: dict[str, Any] = ours | {"buckets": _SECONDS}
        self.calls = Gauge("calls", "Calls in progress", **ours)
        self.capacity = Gauge("capacity", "The most calls at once", **ours)
        self.ended = Counter("calls_ended", "Calls that ended", ["protocol", "reason"], **ours)
        self.refused = Counter("calls_refused", "Callers who were turned away", ["reason"], **ours)
        self.replies = Counter("replies", "Replies, by how they ended", ["status"], **ours)
        self.errors = Counter("errors", "Error events sent", ["code"], **ours)
        self.dropped = Counter("dropped_audio_seconds", "Input that was dropped under overload", **ours)
        self.block = Histogram("block_seconds", "From a block's start to its end in the engine", **timed)
        self.backlog = Histogram("backlog_seconds", "How long a block waited for the engine", **timed)
        self.gap = Histogram("gap_seconds", "From the user's last word to the reply's first sound", **timed)


@dataclass(frozen=True)
class Service:
    model: Model
    tools: Sequence[Tool] | None = None
    backend: Backend | None = None
    limits: Limits = field(default_factory=Limits)
    log_transcripts: bool = False
    metrics: Metrics = field(default_factory=Metrics)

    def voice(self, wanted: str | None) -> str | None:
        """Stock clients name other people's voices, and get the default."""
        return wanted if wanted in self.model.voices else next(iter(self.model.voices), None)


def log(event: str, level: int = logging.INFO, **fields: Any) -> None:
    """One line of JSON."""
    head = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "level": logging.getLevelName(level).lower()}
    LOG.log(level, json.dumps(head | {"event": event} | fields, default=str))
