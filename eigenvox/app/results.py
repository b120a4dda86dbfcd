"""Results of the health, model and audit endpoints. The client imports them, so they need no server or SQL library."""

import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from eigenvox.engine.bundle import Header, Measurement, Task
from eigenvox.engine.runtime.credits import list_network_credits
from eigenvox.engine.speaker.score_histogram import ScoreHistogram

type Action = Literal[
    "enroll",
    "verify",
    "identify",
    "delete",
    "delete_enrollment",
    "join_group",
    "leave_group",
    "opt_out",
    "opt_in",
    "erase_id",
    "apply_erasures",
    "export_speaker",
    "enroll_language",
    "delete_language",
    "delete_language_enrollment",
    "put_router",
    "delete_router",
    "delete_call",
    "create_key",
    "revoke_key",
    "switch_bundle",
    "export",
    "import",
    "put_watchlist",
    "delete_watchlist",
    "enroll_watchlist_member",
    "delete_watchlist_member",
    "screen",
    "watchlist_hit",
    "put_webhook",
    "delete_webhook",
]
type WebhookEventType = Literal["call.finished", "watchlist.hit", "erasure.completed"]


class Health(BaseModel):
    status: Literal["ok"]


class BundleInfo(BaseModel):
    task: Task
    name: str
    fingerprint: str = Field(description="Equal fingerprints give equal scores.")
    extractor_fingerprint: str = Field(description="Bundles that share it can use each other's enrollments.")
    active: bool = Field(True, description="False for an earlier speaker bundle, which takes no new enrollments.")
    dependent_count: int | None = Field(
        None, description="For an earlier bundle, the speakers and watchlist members who have not moved from it."
    )
    recipe: dict[str, Any]
    languages: list[str] = Field([], description="The built-in languages of a language bundle.")
    measured_languages: list[str] = Field(
        [], description="Those of `languages` that were in calibration data. The error of the others is unknown."
    )
    trained_on: str
    calibrated_on: str
    credits: list[str] = Field(description="The pretrained networks that the bundle uses, then its corpora.")
    measured: list[Measurement]
    note: str | None = Field(None, description="A notice for operators, such as why this bundle is in use.")
    margin: float | None = Field(
        None, description="For a speaker bundle, the mean of the speakers' margins. Each result has its speaker's own."
    )
    max_margin: float | None = Field(None, description="The largest margin of any speaker.")
    impostor_trials: int | None = Field(
        None, description="The number of trials between enrolled speakers from which the margin is estimated."
    )
    impostor_histogram: ScoreHistogram | None = Field(None, description="Their LLRs; null without any trials.")
    false_accept_rate: float | None = Field(
        None, description="The fraction of `impostor_trials` that reach the default threshold plus the margin."
    )
    false_accept_rate_without_margin: float | None = Field(
        None, description="The fraction of `impostor_trials` that reach the default threshold."
    )

    @classmethod
    def from_header(cls, header: Header, **extra_fields: Any) -> Self:
        credits = list(dict.fromkeys([*list_network_credits(header.recipe), *header.card.credits]))
        card_fields = header.card.model_dump() | {"credits": credits}
        return cls(**header.model_dump(exclude={"card", "format"}), **card_fields, **extra_fields)


class LoadedModels(BaseModel):
    version: str
    models: list[BundleInfo]
    speakers: int
    speakers_needing_reenrolling: int


@dataclass(frozen=True)
class AuditEvent:
    actor: str
    request_id: str | None
    action: Action
    speaker_id: str | None
    subject: str | None
    outcome: str
    llr: float | None
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    id: str = field(default_factory=lambda: f"{time.time_ns():016x}{secrets.token_hex(4)}")  # sorts by time
    threshold: float | None = None
    margin: float | None = None
    bundle: str | None = None
    call_id: str | None = None
    candidate_speaker_id: str | None = None  # the best candidate of an identification, identified or not
    interim: bool | None = None  # for a stream's result: whether it preceded the final one
    watchlist: str | None = None
    watchlist_risk: str | None = None
    watchlist_member_id: str | None = None
    watchlist_llr: float | None = None


class AuditPage(BaseModel):
    events: list[AuditEvent]
    next: str | None = Field(description="Send it as `before` for the next page; null on the last page.")
