"""Train the speech classifier. This needs PyTorch, and the Debian packages in `MUSIC_DIRECTORIES`.

python -m eigenvox.trainer.vad train.csv non-speech.csv --out eigenvox/engine/vad/classifier.safetensors
"""

from pathlib import Path
from typing import Annotated

import safetensors.numpy
import typer
from rich.progress import track

from eigenvox.engine.vad.classifier import KEY_PREFIX
from eigenvox.trainer.vad.examples import ExampleMixer
from eigenvox.trainer.vad.network import train_network
from eigenvox.trainer.vad.sources import read_sources


def train_classifier(
    speech: Annotated[Path, typer.Argument(help="A CSV with a `path` column.", exists=True)],
    non_speech: Annotated[Path, typer.Argument(help="A CSV with `path` and `kind`, such as music.", exists=True)],
    out: Annotated[Path, typer.Option(help="The weights file to write.")],
    package_root: Annotated[Path, typer.Option(help="Where the music packages are installed or unpacked.")] = Path("/"),
    examples: Annotated[int, typer.Option(help="The number of 4 s examples to mix.", min=1)] = 8000,
    steps: Annotated[int, typer.Option(help="The number of training batches.", min=1)] = 2000,
) -> None:
    """Train the classifier that tells speech from music and other sounds."""
    mixer = ExampleMixer(*read_sources(speech, non_speech, package_root))
    network = train_network([mixer.draw_example(seed) for seed in track(range(examples), "Mixing")], steps)
    safetensors.numpy.save_file(network.export().to_arrays(KEY_PREFIX), out)


if __name__ == "__main__":
    typer.run(train_classifier)
