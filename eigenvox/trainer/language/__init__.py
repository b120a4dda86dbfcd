"""Trains language bundles from labeled recordings."""
