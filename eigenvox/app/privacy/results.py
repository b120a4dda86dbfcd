"""The export of one speaker's data. The client imports it, so it needs no server or SQL library."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field


class SpeakerExport(BaseModel):
    speaker_id: str
    exported_at: datetime
    tables: dict[str, list[dict[str, Any]]] = Field(
        description="The rows that concern the id, by table. Binary values are Base64. Releases can add to both."
    )
