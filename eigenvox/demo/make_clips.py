"""Synthesizes the demo clips. Piper's sampling is unseeded, so each run gives different samples.

pip install piper-tts && python -m eigenvox.demo.make_clips
"""

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from eigenvox.demo import VOICES, ClipRole, get_clip_path

SAMPLE_RATE = 8000
PAUSE_SECONDS = 0.3
GAIN = 0.5
NOISE_STD = 5e-4

SENTENCES: dict[tuple[str, ClipRole], str] = {
    ("ljspeech", "enrol"): (
        "Good morning. I would like to set up my voice for this account. I moved to a flat near the harbour in June, "
        "and the bills still go to my old address. Could you change that for me, and send a copy of the last one? "
        "Thursday afternoon is usually the best time to reach me."
    ),
    ("ljspeech", "test"): (
        "Hello, I am calling about a parcel that should have arrived yesterday. "
        "The driver left a yellow card, but I was at home the whole day. "
        "Could you ask him to come again on Saturday morning, and to ring the lower bell this time? "
        "If nobody answers, he may leave it with my neighbour at number twelve, who is usually in until noon."
    ),
    ("john", "enrol"): (
        "Good evening. I have just opened an account, and was asked to say a few words. I repair bicycles for a "
        "living, in a small shop behind the railway station. Most of my payments go out on the first of the month. "
        "Please ring the shop if anything looks unusual."
    ),
    ("john", "test"): (
        "Hello, my card was refused at the garage this morning, and I cannot think why. "
        "Would you check whether there is a block on it, please?"
    ),
}


def main() -> None:
    rng = np.random.default_rng(0)
    voices = {voice: _load_voice(voice) for voice in VOICES}
    for (voice, role), text in SENTENCES.items():
        pause = np.zeros(round(PAUSE_SECONDS * SAMPLE_RATE), np.float32)
        parts = [pause]
        for sentence in voices[voice].synthesize(text):
            parts += [soxr.resample(sentence.audio_float_array, sentence.sample_rate, SAMPLE_RATE), pause]
        samples = GAIN * np.concatenate(parts)
        with soundfile.SoundFile(get_clip_path(voice, role), "w", SAMPLE_RATE, 1, "ULAW") as file:
            file.comment = f"Synthetic speech, from the Piper voice en_US-{voice}-medium"
            file.write(samples + NOISE_STD * rng.standard_normal(len(samples)))


def _load_voice(voice: str) -> PiperVoice:
    stem = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    return PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name) for name in (stem, f"{stem}.json")))


if __name__ == "__main__":
    main()
