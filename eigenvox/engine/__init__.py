"""Audio in, calibrated score out."""
