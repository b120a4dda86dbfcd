"""Permission scopes of API keys."""

from enum import StrEnum


class Scope(StrEnum):
    SCORE = "score"
    ENROLL = "enroll"
    ADMIN = "admin"  # includes every other scope
