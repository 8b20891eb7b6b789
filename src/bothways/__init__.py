"""A voice model that listens, speaks and acts at the same time."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bothways.audio import read_audio
    from bothways.engine.call import Call, Output
    from bothways.model import Model, load
    from bothways.tools.backend import Backend
    from bothways.tools.files import open_tools
    from bothways.tools.tool import Tool, load_tools, tool

# ONNX Runtime reports to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Backend", "Call", "Model", "Output", "Tool", "load", "load_tools", "open_tools", "read_audio", "tool"]
_HOMES = {
    "Call": "engine.call",
    "Output": "engine.call",
    "Model": "model",
    "load": "model",
    "read_audio": "audio",
    "Backend": "tools.backend",
    "open_tools": "tools.files",
}


def __getattr__(name: str) -> Any:
    """Names are imported on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'bothways' has no attribute {name!r}")
    return getattr(import_module(f"bothways.{_HOMES.get(name, 'tools.tool')}"), name)
