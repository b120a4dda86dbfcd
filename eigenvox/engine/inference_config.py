"""The base class of recipe sections from which inference reads only some keys."""

from typing import Any, ClassVar

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from eigenvox.engine.options import Options


class InferenceConfig(Options):
    """The fields of a recipe section that inference reads. A subclass in the trainer adds the training-only fields.

    `recipe_keys` lists every serialized key of the section, in stored order. A listed key that has no field is dropped
    without validation. Any other key is an error, because it could change the scores. The trainer's subclass has a
    field for every key, so it drops nothing.
    """

    recipe_keys: ClassVar[tuple[str, ...]]

    @model_validator(mode="before")
    @classmethod
    def _drop_training_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        field_keys = {field.serialization_alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in values.items() if key in field_keys or key not in cls.recipe_keys}

    @model_serializer(mode="wrap")
    def _serialize_in_stored_order(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        values: dict[str, Any] = handler(self)
        return {key: values[key] for key in self.recipe_keys if key in values} | values
