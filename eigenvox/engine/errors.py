"""Errors that a user can correct. Each has a stable `code`, and a message that gives the cause and the fix."""


class EigenvoxError(Exception):
    """The base class. `detail` is the message, and `code` overrides the default code of the class."""

    code = "error"

    def __init__(self, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        if code:
            self.code = code


class AudioError(EigenvoxError):
    """The audio cannot be decoded, exceeds a limit, or cannot be used."""

    code = "bad_audio"


class ChannelNeededError(AudioError):
    """Several channels hold different speech, and none was selected. `channels` has their indices."""

    code = "channel_needed"

    def __init__(self, detail: str, channels: tuple[int, ...] = ()) -> None:
        super().__init__(detail)
        self.channels = channels


class BundleError(EigenvoxError):
    """A bundle is missing, corrupt or incompatible."""

    code = "bad_bundle"


class RecipeError(EigenvoxError):
    """A recipe is invalid."""

    code = "bad_recipe"


class DataError(EigenvoxError):
    """A manifest or its recordings cannot be used for training or evaluation."""

    code = "bad_data"


class WeightsUnavailableError(EigenvoxError):
    """The pretrained weights that a bundle needs cannot be loaded."""

    code = "weights_unavailable"
