"""Acoustic fingerprints, which recognize a recording that is played again."""
