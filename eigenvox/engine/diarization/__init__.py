"""Speaker diarization: finds the voices of a recording, and extracts a voiceprint for each."""
