"""Data protection: the erasure log, and the export of one speaker's data."""
