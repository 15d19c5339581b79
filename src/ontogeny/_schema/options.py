"""Options as users give them, checked against their limits before any work."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ontogeny._errors import InputError
from ontogeny._schema.clones import GeneratorKind, Sampler

LONGEST_ROW = 8192


def listed(value: Any) -> Any:
    """Accept "2,3,5" and a lone value as well as a list."""
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return list(value) if isinstance(value, Iterable) else [value]


Order = Annotated[int, Field(ge=1, le=33)]
Step = Annotated[int, Field(ge=0)]
Dtype = Annotated[
    Literal["float32", "bfloat16", "float16", "float64"],
    BeforeValidator(lambda dtype: str(dtype).removeprefix("torch.")),
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Question = Literal["order", "overfitting", "features", "trust"]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    seed: Seed = 0

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """The options among a function's arguments. None stands for the default."""
        try:
            return cls(**{name: arguments[name] for name in cls.model_fields if arguments[name] is not None})
        except ValidationError as error:
            first = error.errors()[0]
            flag = "--" + str(first["loc"][0]).replace("_", "-")
            if first["type"] == "missing":
                raise InputError(f"{flag} is needed.", "See --help for its values.") from None
            remedy = first["msg"].replace("Input", "It", 1) + "."
            raise InputError(f"{flag} cannot be {str(first['input'])[:80]!r}.", remedy) from None


class GeneratorOptions(Options):
    generator: GeneratorKind = "chain"
    length: Annotated[int, Field(ge=2, le=LONGEST_ROW)] | None = None
    fit_tokens: Annotated[int, Field(ge=2000, le=10**10)] | None = None
    sampler: Sampler | None = None
    sweeps: Annotated[int, Field(ge=8, le=10**6)] | None = None
    text_column: str | None = None
    trust_remote_code: bool = False


class ProfileOptions(GeneratorOptions):
    task: Literal["causal", "masked", "classification", "regression"] | None = None
    only: Annotated[list[Question], BeforeValidator(listed), Field(min_length=1)] | None = None
    orders: Annotated[list[Order], BeforeValidator(listed), Field(min_length=1)] | None = None
    sequences: Annotated[int, Field(ge=8)] | None = None
    steps: Annotated[list[Step], BeforeValidator(listed), Field(min_length=1)] | None = None
    batch_size: Annotated[int, Field(ge=1)] | None = None
    dtype: Dtype = "float32"
    mask_id: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    gaps: Literal["keep", "strip"] | None = None
    allow_pickle: bool = False
    layer: str | None = None
    blocks: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None

    def asks(self, question: Question) -> bool:
        return self.only is None or question in self.only


class LabelOptions(Options):
    task: Literal["classification", "regression"] | None = None
    label_column: str | None = None
    group_column: str | None = None
