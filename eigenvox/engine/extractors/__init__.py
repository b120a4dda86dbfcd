"""Extractors: from speech to the statistics and embeddings of a voiceprint."""
