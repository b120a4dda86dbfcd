"""Trains the speech classifier that ships in `eigenvox.engine.vad`."""
