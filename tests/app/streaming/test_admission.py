"""The order of live streams' jobs."""

import asyncio
from contextlib import closing

from eigenvox.app.executors import Executors
from eigenvox.app.settings import Settings
from eigenvox.app.streaming.admission import AdmissionController


def test_interim_jobs_wait_for_the_final_jobs_that_are_ahead():
    names = []

    async def run_jobs(controller):
        def run_job(name):
            return controller.run_live_job(lambda: names.append(name), is_final=name.startswith("final"))

        await asyncio.gather(*map(run_job, ["final 1", "final 2", "interim 1", "interim 2", "final 3"]))

    with closing(Executors(Settings(threads=1))) as executors:
        asyncio.run(run_jobs(AdmissionController(executors, 1)))
    assert names[:2] == ["final 1", "final 2"]
    assert names[-1] == "interim 2"
