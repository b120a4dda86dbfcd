"""Trains, adapts and evaluates bundles."""
