"""Requests and results of the watchlist operations."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from eigenvox.app.speakers.results import Enrollment, EnrollmentOutcome, EnrollmentProgress

DEFAULT_FALSE_ALARM_RATE = 0.02


class WatchlistSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"false_alarm_rate": 0.01}]})

    false_alarm_rate: float | None = Field(
        None,
        ge=1e-6,
        le=0.2,
        description="The target fraction of other callers who get the risk `high`, for the whole list. "
        f"If omitted, a list keeps its rate, and a new one gets {DEFAULT_FALSE_ALARM_RATE}.",
    )


class Watchlist(BaseModel):
    name: str
    false_alarm_rate: float = Field(description="The target fraction of other callers who get the risk `high`.")
    created_at: datetime
    member_count: int


class WatchlistList(BaseModel):
    watchlists: list[Watchlist]


class Member(EnrollmentProgress):
    member_id: str
    created_at: datetime
    enrollments: list[Enrollment]


class MemberPage(BaseModel):
    members: list[Member]
    next: str | None = Field(description="Send it as `after` for the next page; null on the last page.")


class MemberEnrollmentResult(EnrollmentOutcome):
    member_id: str
