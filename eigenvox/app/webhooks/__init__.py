"""Webhooks: the registered endpoints, and delivery from the outbox that `store.webhook_outbox` fills."""
