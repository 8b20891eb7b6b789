"""The two losses, for every method and token order."""

from torch import Tensor, nn


def likelihoods(logits: Tensor, answers: Tensor) -> Tensor:
    """The log of each answer's chance."""
    return -nn.functional.cross_entropy(logits.float(), answers, reduction="none")


def weighted(likelihood: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy. The weights are already shares of the step's."""
    return -(likelihood @ weights)


def dpo(margins: Tensor, beta: float) -> Tensor:
    """For each pair. A margin is how much more than the reference the model favours the preferred side."""
    return -nn.functional.logsigmoid(beta * margins)
