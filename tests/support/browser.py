"""Headless Chromium, with a file as its microphone."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def launch_chromium(microphone):
    """`microphone` is a 16-bit WAV file, which plays in a loop. EIGENVOX_TEST_CHROMIUM names another browser."""
    executables = filter(None, map(shutil.which, (os.environ.get("EIGENVOX_TEST_CHROMIUM", ""), *EXECUTABLE_NAMES)))
    if not (executable := next(executables, None)):
        pytest.skip("Chromium is not on PATH")
    fake_audio_flags = ("--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS + fake_audio_flags) as browser,
    ):
        yield browser
