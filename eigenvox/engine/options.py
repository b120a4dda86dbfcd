"""The base class of recipe sections."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict


class Options(BaseModel):
    """An immutable recipe section. Unknown keys are rejected, so a misspelled setting is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Reject keys of `update` that are not field names, such as serialized aliases, which pydantic would ignore."""
        if unknown := sorted(set(update or ()) - set(type(self).model_fields)):
            raise TypeError(f"{type(self).__name__} has no field named {', '.join(unknown)}.")
        return super().model_copy(update=update, deep=deep)


def _validate_ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range must be [lowest, highest]")
    return bounds


ASCENDING = AfterValidator(_validate_ascending)
