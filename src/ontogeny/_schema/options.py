"""Options as users give them, checked against their limits before any work."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ontogeny._errors import InputError
from ontogeny._schema.clones import GeneratorKind, Sampler

LONGEST_ROW = 8192


def listed(value: Any) -> Any:
    """Accept "2,3,5" and a lone value as well as a list."""
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return list(value) if isinstance(value, Iterable) else [value]


Order = Annotated[int, Field(ge=1, le=33)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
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


class CorpusOptions(Options):
    length: Annotated[int, Field(ge=2, le=LONGEST_ROW)] | None = None
    fit_tokens: Annotated[int, Field(ge=2000, le=10**10)] | None = None
    text_column: str | None = None
    trust_remote_code: bool = False


class GeneratorOptions(Options):
    generator: GeneratorKind = "chain"
    sampler: Sampler | None = None
    sweeps: Annotated[int, Field(ge=8, le=10**6)] | None = None


class LabelOptions(Options):
    task: Literal["classification", "regression"] | None = None
    label_column: str | None = None
    group_column: str | None = None
