"""Settings: an option on the command line, else its EIGENVOX_* variable, else the default."""

from pathlib import Path
from typing import Any, Literal, Self

import platformdirs
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from eigenvox.app.errors import SetupError
from eigenvox.engine.audio.limits import AudioLimits

ENV_PREFIX = "EIGENVOX_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True, str_strip_whitespace=True, allow_inf_nan=False
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    workers: int = Field(1, ge=1)
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("eigenvox", appauthor=False))
    database_url: str | None = Field(None, repr=False)
    speaker_bundle: str | None = None
    language_bundle: str | None = None
    migrate_on_verify: bool = False
    api_key: SecretStr | None = None

    max_upload_mb: float = Field(1024, gt=0)
    max_audio_minutes: float = Field(AudioLimits.max_seconds / 60, gt=0)
    threads: int | None = Field(None, ge=1)
    queue: int = Field(128, ge=1)
    long_queue: int = Field(16, ge=1)
    shutdown_seconds: int = Field(25, ge=1)

    max_streams: int = Field(500, ge=1)  # for each worker
    stream_capacity_scale: float = Field(1, gt=0)  # multiplies the measured capacity
    max_stream_minutes: float = Field(60, gt=0)
    stream_idle_seconds: float = Field(30, gt=0)
    keep_calls_seconds: float = Field(900, gt=0, le=10**9)
    public_url: str | None = Field(None, pattern=r"^(https?|wss?)://[^/?#]+[^?#]*$")
    twilio_auth_token: SecretStr | None = None
    twilio_shared_keys: SecretStr | None = None  # comma-separated

    require_consent: bool = False
    erasure_log: Path | None = None
    expire_after_days: float | None = Field(None, gt=0, le=36500)
    audit_days: float | None = Field(None, gt=0, le=36500)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("data_dir")
    @classmethod
    def _make_absolute(cls, directory: Path) -> Path:
        return directory.expanduser().absolute()

    @field_validator("log_level", mode="before")
    @classmethod
    def _normalize_case(cls, level: str) -> str:
        return level.lower()

    @classmethod
    def load(cls, **options: Any) -> Self:
        """Combine command-line `options`, where None means unset, with the environment."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            messages = (f"{ENV_PREFIX}{str(detail['loc'][0]).upper()}: {detail['msg']}." for detail in error.errors())
            raise SetupError(" ".join(messages)) from None

    @property
    def audio_limits(self) -> AudioLimits:
        return AudioLimits(max_bytes=round(self.max_upload_mb * 1024**2), max_seconds=self.max_audio_minutes * 60)

    @property
    def key_file(self) -> Path:
        return self.data_dir / "api-key"

    @property
    def url(self) -> str:
        """The service's base URL for a client on this machine."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
