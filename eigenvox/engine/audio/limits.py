"""Limits on the size of one recording. The defaults are far above those of a real call."""

from dataclasses import dataclass

from eigenvox.engine.errors import AudioError

MIN_SAMPLE_RATE = 6000


@dataclass(frozen=True)
class AudioLimits:
    """Each `check_` method raises AudioError if its argument is out of range."""

    max_bytes: int = 2 * 1024**3
    max_seconds: float = 3 * 3600
    max_channels: int = 8
    max_sample_rate: int = 192_000

    def check_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            raise AudioError(
                f"The audio is larger than the limit of {self.max_bytes:,} bytes. Compress it, or send a shorter part.",
                "audio_too_large",
            )

    def check_seconds(self, seconds: float) -> None:
        if seconds > self.max_seconds:
            raise AudioError(
                f"The audio is longer than the limit of {self.max_seconds / 60:g} minutes. Send a shorter part.",
                "audio_too_long",
            )

    def check_channels(self, channels: int) -> None:
        if channels > self.max_channels:
            raise AudioError(
                f"The audio has {channels} channels, and the limit is {self.max_channels}. Send only one channel.",
                "audio_too_many_channels",
            )

    def check_sample_rate(self, sample_rate: int) -> None:
        if sample_rate > self.max_sample_rate:
            raise AudioError(
                f"The sample rate is {sample_rate} Hz, and the limit is {self.max_sample_rate} Hz. Resample the audio.",
                "audio_too_high_rate",
            )
        if sample_rate < MIN_SAMPLE_RATE:
            raise AudioError(
                f"The sample rate is {sample_rate} Hz, and speech needs at least {MIN_SAMPLE_RATE} Hz.",
                "bad_sample_rate",
            )
