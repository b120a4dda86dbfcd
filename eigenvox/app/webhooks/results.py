"""Request and result types of the webhook endpoints. The client imports them, so they need no server or SQL library."""

from datetime import datetime
from typing import get_args

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, field_validator

from eigenvox.app.results import WebhookEventType


class WebhookSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"url": "https://crm.example/eigenvox"}]})

    url: HttpUrl = Field(description="Receives each message as a signed POST. Redirects are not followed.")
    events: list[WebhookEventType] = Field(list(get_args(WebhookEventType.__value__)), min_length=1)

    @field_validator("url")
    @classmethod
    def _reject_credentials(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password:
            raise ValueError("the URL contains credentials. Remove them, and verify each message's signature instead.")
        return url


class Webhook(BaseModel):
    name: str
    url: str
    events: list[WebhookEventType]
    secret: str | None = Field(description="The signing secret. Null except in the reply that creates or rotates it.")
    created_at: datetime
    pending_count: int = Field(description="The number of messages that have not been delivered yet.")
    last_success_at: datetime | None
    last_failure_at: datetime | None
    last_error: str | None = Field(description="The cause of the failure at `last_failure_at`.")


class WebhookList(BaseModel):
    webhooks: list[Webhook]
