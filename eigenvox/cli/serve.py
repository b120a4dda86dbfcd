"""`eigenvox serve`."""

import os
import tempfile
from contextlib import ExitStack
from typing import Annotated

import typer

from eigenvox.cli.options import DatabaseUrl, DataDir, SpeakerBundle

BLAS_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8000.")] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes; one for each core is best. Default: 1.")
    ] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    speaker_bundle: SpeakerBundle = None,
    language_bundle: Annotated[str | None, typer.Option(help="As --speaker-bundle, for languages; or `none`.")] = None,
) -> None:
    """Run the service. Each option is also an EIGENVOX_* variable."""
    for variable in BLAS_THREAD_VARIABLES:  # one thread for each concurrent request; NumPy reads these on import
        os.environ.setdefault(variable, "1")

    from eigenvox.app.settings import Settings

    settings = Settings.load(
        host=host,
        port=port,
        workers=workers,
        data_dir=data_dir,
        database_url=database_url,
        speaker_bundle=speaker_bundle,
        language_bundle=language_bundle,
    )
    with ExitStack() as stack:
        if settings.workers > 1:  # prometheus_client reads this on import
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="eigenvox-")
            )

        from eigenvox.app import server

        server.serve(settings)
