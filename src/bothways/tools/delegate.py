"""The call with which the backbone hands a turn to a back end, which reads the conversation for itself."""

from bothways.tools.tool import Tool

DELEGATE = Tool("delegate.answer", "Hand the turn to the back end.")
PLAN = "delegate"
READY = {"answer": "ready"}
"""Its result, once the back end's first words are in."""
FAILURES = tuple(
    f"the back end {what}" for what in ("cannot be reached", "took too long", "gave no answer", "gave error 500")
)
ACKNOWLEDGEMENT = "Let me see."
