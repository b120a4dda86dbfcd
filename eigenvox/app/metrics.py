"""Prometheus metrics. No label contains an id or any other client-supplied value."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

LATENCY_BUCKETS_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
LLR_BUCKETS = (-20, -15, -10, -7.5, -5, -2.5, 0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12.5, 15, 20, 30)

REQUESTS = Counter("eigenvox_requests", "HTTP requests completed.", ["method", "route", "status"])
LATENCY = Histogram(
    "eigenvox_request_seconds", "HTTP request latency in seconds.", ["route"], buckets=LATENCY_BUCKETS_SECONDS
)
OUTCOMES = Counter("eigenvox_outcomes", "Results of scoring and enrolling.", ["action", "outcome"])
LLRS = Histogram("eigenvox_llr", "LLRs of final decisions; for identify, the best.", ["action"], buckets=LLR_BUCKETS)
MARGIN = Gauge("eigenvox_margin", "The mean of the speakers' margins.", ["bundle"], multiprocess_mode="livemax")
STREAM_LOAD = Gauge("eigenvox_stream_load", "Stream demand over capacity; 1 is full.", multiprocess_mode="livemax")
QUEUED = Gauge("eigenvox_queued", "Requests waiting or running.", ["lane"], multiprocess_mode="livesum")


def render_metrics() -> bytes:
    """Return the metrics in the Prometheus text format, summed over this replica's worker processes."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
