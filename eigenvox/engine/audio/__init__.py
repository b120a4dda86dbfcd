"""Audio decoding: encoded bytes to float32 samples."""
