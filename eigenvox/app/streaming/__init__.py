"""Streamed calls: WebSocket sessions, incremental scoring, and results shared between replicas by call id."""
