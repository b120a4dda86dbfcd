"""The errors that only the Python API raises."""

from eigenvox.engine.errors import EigenvoxError


class InvalidArgumentError(EigenvoxError, ValueError):
    """An argument has an unsupported type or value."""

    code = "invalid_request"


class VoiceprintError(EigenvoxError):
    """A voiceprint is corrupt, or the model cannot use it."""

    code = "bad_voiceprint"
