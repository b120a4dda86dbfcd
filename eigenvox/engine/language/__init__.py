"""Spoken language identification: extractors, a shared back end, and the routing decision."""
