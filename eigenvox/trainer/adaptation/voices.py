"""Restricts a site's recordings to the caller's voice."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import joblib
from rich.console import Console
from threadpoolctl import threadpool_limits

from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.errors import AudioError, DataError
from eigenvox.trainer.data.recording import Recording

MULTIPLE_VOICES_HINT = "Leave out agents and prompts with --exclude, or give each call's channel, or its start and end."


def select_single_voices(diarizer: Diarizer, recordings: Sequence[Recording], console: Console) -> list[Recording]:
    """Return the `recordings` in which `diarizer` leaves at most one voice, restricted to its turns.

    Raises DataError if most have several, because the rest are then likely to be undetected mixtures.
    """

    def select_voice(recording: Recording) -> Recording | None:
        try:
            audio = decode_audio(recording.path, recording.decode_options).select_segment(
                recording.start, recording.end
            )
            whole = Diarizer(diarizer.system).extract_from_audio(audio)
        except AudioError, OSError:
            return recording  # reading the shards reports it
        selected = diarizer.select_voices(whole)
        if len(selected.voices) > 1:
            return None
        is_whole = len(selected.voices) == len(whole.voices)
        return recording if is_whole else replace(recording, turns=tuple(selected.turns))

    with console.status("Finding voices"), threadpool_limits(1), ThreadPoolExecutor(joblib.cpu_count()) as executor:
        selected = [recording for recording in executor.map(select_voice, recordings) if recording]
    if skipped_count := len(recordings) - len(selected):
        summary = f"{skipped_count} of {len(recordings)} recordings have several voices"
        if skipped_count > len(selected):
            raise DataError(f"{summary}. {MULTIPLE_VOICES_HINT}")
        console.print(f"{summary}, and are skipped. {MULTIPLE_VOICES_HINT}")
    return selected
