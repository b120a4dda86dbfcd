"""Trains the segment embedder that ships with the diarizer."""
