"""The list of groups. The client imports it, so it needs no server or SQL library."""

from pydantic import BaseModel, Field


class Group(BaseModel):
    name: str
    speaker_count: int


class GroupPage(BaseModel):
    groups: list[Group]
    next: str | None = Field(description="Send it as `after` for the next page; null on the last page.")
