"""The base class of a recipe's top level, which a bundle's header stores."""

from typing import ClassVar, Self

from pydantic import ValidationError

from eigenvox.engine.bundle import Bundle, Task
from eigenvox.engine.errors import BundleError
from eigenvox.engine.inference_config import InferenceConfig


class BundleConfig(InferenceConfig):
    bundle_task: ClassVar[Task]

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        """Parse the recipe stored in `bundle`. Raises `BundleError` for another task, or an unknown key or value."""
        bundle.require_task(cls.bundle_task)
        try:
            return cls.model_validate(bundle.header.recipe, by_name=False)
        except ValidationError as error:
            keys = ", ".join(".".join(map(str, details["loc"])) for details in error.errors())
            raise BundleError(
                f"{bundle.header.name} has recipe settings unknown to this eigenvox: {keys}. "
                "Upgrade eigenvox to open it."
            ) from error
