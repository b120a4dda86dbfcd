"""Evaluation of bundles on labeled recordings: trials, metrics and reports."""
