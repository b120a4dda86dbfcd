"""Scoring back ends, score normalization, calibration and evaluation metrics."""
