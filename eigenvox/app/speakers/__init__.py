"""Speaker enrollment and scoring on voiceprints. This package contains no HTTP, audio decoding or SQL."""
