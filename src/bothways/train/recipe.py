"""A recipe: what to train and how, as a TOML file. The named ones are in `recipes/`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

NAMED = Path(__file__).parent / "recipes"
LENGTHS = ("steps", "epochs", "minutes")
ORIGINS = ("backbone", "start")
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]


class Strict(BaseModel):
    """Settings that refuse unknown keys and wrong types."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


Settings = TypeVar("Settings", bound=Strict)


class Recipe(Strict):
    format: Literal[1] = 1
    method: str
    backbone: str | None = None
    """A Hugging Face causal LM, by its name on the hub or as a folder."""
    start: str | None = None
    """A trained model to go on from, in place of `backbone`."""
    seed: Annotated[int, Field(ge=0)] = 0

    steps: Count | None = None
    epochs: Positive | None = None
    minutes: Positive | None = None

    rank: Count | Literal["full"] = 32
    rate: Positive = 6e-4
    added_rate: Positive | None = None
    """For the rows of the added tokens, if not `rate`."""
    front_rate: Positive | None = None
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of the run in which the rate rises. It then falls along a cosine."""
    weight_decay: Annotated[float, Field(ge=0)] = 0
    beta: Positive = 0.5
    sft_weight: Annotated[float, Field(ge=0)] = 0.5
    """On pairs, the loss is DPO plus this much of the weighted loss of the preferred side."""

    row: Annotated[int, Field(ge=16)] = 2048
    """Positions in one pass. Whole examples are packed into it."""
    rows: Count = 1
    """Passes in one step, by all processes together. Rounded up to a multiple of their number."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    export: Literal["float32", "bfloat16"] = "float32"
    recompute: bool = False
    """Save memory by computing each layer again in the backward pass."""
    compile: bool = False
    parallel: Literal["ddp", "fsdp"] = "ddp"
    checkpoint_minutes: Annotated[float, Field(ge=0)] = 2

    options: dict[str, Any] = {}
    """The method's own settings."""

    @model_validator(mode="after")
    def _is_settled(self) -> Self:
        if sum(getattr(self, key) is not None for key in LENGTHS) != 1:
            raise ValueError("give exactly one of steps, epochs and minutes")
        if self.backbone and self.start:
            raise ValueError("start keeps that model's backbone, so leave out backbone")
        return self

    def changed(self, **changes: Any) -> "Recipe":
        """With other values; None changes nothing. A length replaces any length, and `options` are merged."""
        return _checked(Recipe, _merged(self.model_dump(), {k: v for k, v in changes.items() if v is not None}))

    def identity(self) -> dict[str, Any]:
        """What may not change when a run is resumed. The weights that it starts from are compared, not their names."""
        return self.model_dump(exclude={*ORIGINS, "parallel", "recompute", "compile", "checkpoint_minutes", "export"})

    def settings(self, kind: type[Settings]) -> Settings:
        """`options`, as the method's own type."""
        return _checked(kind, self.options, "options")


def names() -> list[str]:
    return sorted(file.stem for file in NAMED.glob("*.toml"))


def read_recipe(name: str | Path) -> Recipe:
    """A named recipe, or a file. A file may say `extends = NAME` and then hold only what differs."""
    file = NAMED / f"{name}.toml" if name in names() else Path(name)
    if not file.is_file():
        raise ValueError(f"{name} is neither a file nor one of the recipes: {', '.join(names())}")
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        if (parent := table.pop("extends", None)) is not None:
            if parent not in names():
                raise ValueError(f"extends: must be one of {', '.join(names())}")
            table = _merged(read_recipe(parent).model_dump(), table)
        return _checked(Recipe, table)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    replaced = {key: None for group in (LENGTHS, ORIGINS) if new.keys() & group for key in group}
    options = new.get("options", {})
    return old | replaced | new | {"options": old["options"] | options if isinstance(options, dict) else options}


def _checked(kind: type[Settings], table: dict[str, Any], *place: str) -> Settings:
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(key) for key in (*place, *first["loc"]) if "constrained" not in str(key))
        what = "unknown key" if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        raise ValueError(f"{where}: {what}" if where else what) from None
