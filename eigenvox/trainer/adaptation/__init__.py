"""Domain adaptation and calibration of a trained bundle."""
