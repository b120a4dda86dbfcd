"""Training of speaker systems."""
