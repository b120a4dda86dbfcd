"""Identify as the gallery grows: latency, memory, agreement with exhaustive search, and error rates.

    EIGENVOX_CORPUS=DIR python -m benchmarks.load.gallery [--sizes 100 1000 100000] [--postgres URL | --data-dir DIR]

Half of the speakers in --calls are enrolled on one call and tested on their other sessions; the other half are out of
set. The rest of the gallery is synthetic: random combinations of the voiceprints of training speakers, with a simulated
telephone channel. 100,000 speakers take about 7 GB of temporary disk. Verify and identify requests alternate, and each
call is identified once, so most of its shortlist is read from the database.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path
from statistics import median

import numpy as np
from sqlalchemy import func, select

from benchmarks.support.cli import report_checks
from benchmarks.support.corpus import get_corpus_directory, read_samples
from benchmarks.support.gallery import (
    BATCH_SIZE,
    VoiceprintSynthesizer,
    extract_source_voiceprints,
    insert_synthetic_speakers,
)
from benchmarks.support.service import (
    HttpClient,
    create_service_parser,
    create_temp_store,
    get_cpu_seconds,
    get_memory_mb,
    start_server,
)
from eigenvox.app.service import Service
from eigenvox.app.store.speaker_tables import scoring_models, speakers
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.speaker.batches import SpeakerModels
from eigenvox.engine.speaker.decision import Costs
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording
from tests.support.server import Server
from tests.support.voices import encode_wav

DURATIONS = (10, 30)
TIMED_ENROLLMENT_COUNT = 60
FALSE_ACCEPT_COSTS = (99, 9, 1)


@dataclass(frozen=True)
class Call:
    speaker: str
    is_enrolled: bool
    seconds: int
    audio: bytes


def main() -> None:
    parser = create_service_parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000, 100_000])
    parser.add_argument("--calls", default="speaker-eval-phone.csv")
    parser.add_argument("--data-dir", type=Path, help="keep the store here, and reuse it for the same or larger sizes")
    arguments = parser.parse_args()
    corpus = get_corpus_directory()
    enrollment_audio, calls = split_speakers(read_manifest(corpus / arguments.calls, "speaker"))
    results = []
    with create_temp_store(arguments.bundle, arguments.postgres) as store:
        store = store.model_copy(update={"data_dir": (arguments.data_dir or store.data_dir).absolute()})
        for size in sorted(arguments.sizes):
            with Service.open(store) as service:
                grow_gallery(service, len(enrollment_audio), size)
                with start_server(store) as server:
                    results.append(measure_gallery(server, service, enrollment_audio, calls, size))
    smallest, largest = results[0], results[-1]
    report_checks(
        {
            "identify costs under 6 times a verify": largest["identify CPU ms"] < 6 * largest["verify CPU ms"],
            "the best match is exhaustive search's in 95% of target calls": (
                min(largest[f"same best match, {seconds} s, %"] for seconds in DURATIONS) >= 95
            ),
            "memory is under 2 GB": largest["memory MB"] < 2000,
            "verify and enroll cost the same, within a quarter": all(
                largest[f"{action} CPU ms"] < 1.25 * smallest[f"{action} CPU ms"] for action in ("verify", "enroll")
            ),
        }
    )


def split_speakers(recordings: Sequence[Recording]) -> tuple[dict[str, bytes], list[Call]]:
    by_speaker = defaultdict(list)
    for recording in recordings:
        by_speaker[recording.speaker].append(recording)
    enrollment_audio, calls = {}, []
    for index, (speaker, speaker_recordings) in enumerate(sorted(by_speaker.items())):
        is_enrolled = index % 2 == 0
        if is_enrolled:
            enrollment_audio[speaker] = encode_wav(read_samples(speaker_recordings[0]))
        for recording in speaker_recordings:
            if not is_enrolled or recording.session != speaker_recordings[0].session:
                samples = read_samples(recording)
                calls += [
                    Call(speaker, is_enrolled, seconds, encode_wav(samples[: seconds * TELEPHONE_SAMPLE_RATE]))
                    for seconds in DURATIONS
                ]
    return enrollment_audio, calls


def grow_gallery(service: Service, real_count: int, size: int) -> None:
    """Add synthetic speakers until they and `real_count` real ones number at least `size`."""
    with service.database.connect() as connection:
        count = connection.scalar(select(func.count()).where(speakers.c.id.startswith("synthetic-")))
    if indices := range(count, size - real_count):
        insert_synthetic_speakers(service, VoiceprintSynthesizer(extract_source_voiceprints(service)), indices)


def measure_gallery(
    server: Server, service: Service, enrollment_audio: dict[str, bytes], calls: list[Call], size: int
) -> dict[str, float]:
    ready_time = time.perf_counter()
    while HttpClient(server.port).send_request("POST", "/v1/identify", calls[0].audio)[0].status == 503:
        time.sleep(0.2)
    metrics = {"first identify after ready, s": time.perf_counter() - ready_time}
    for speaker, audio in enrollment_audio.items():
        server.client.post(f"/v1/speakers/{speaker}/enrollments", content=audio).raise_for_status()

    best_by_call = search_exhaustively(service, [call for call in calls if call.is_enrolled])  # fills the page cache

    def time_requests(requests_by_action: dict[str, list[tuple[str, Call]]]) -> dict[str, list[dict]]:
        """Send the actions' requests in turn, so that the machine's load affects them equally."""
        client, responses, seconds, cpu_seconds = HttpClient(server.port), *(defaultdict(list) for _ in range(3))
        for requests in zip(*requests_by_action.values(), strict=True):
            for action, (path, call) in zip(requests_by_action, requests, strict=True):
                initial_cpu_seconds, start = sum(get_cpu_seconds(server).values()), time.perf_counter()
                responses[action].append(client.post_audio(path, call.audio))
                seconds[action].append(time.perf_counter() - start)
                cpu_seconds[action].append(sum(get_cpu_seconds(server).values()) - initial_cpu_seconds)
        for action in requests_by_action:
            metrics[f"{action} ms"] = 1000 * median(seconds[action])
            metrics[f"{action} CPU ms"] = 1000 * np.mean(cpu_seconds[action])
        return responses

    short, long = ([call for call in calls if call.seconds == seconds] for seconds in DURATIONS)
    verify_paths = cycle(f"/v1/speakers/{speaker}/verify" for speaker in enrollment_audio)
    responses = time_requests(
        {
            "verify": list(zip(verify_paths, short, strict=False)),
            "identify": [("/v1/identify", call) for call in short],
        }
    )["identify"]
    responses += time_requests({"identify of 30 s": [("/v1/identify", call) for call in long]})["identify of 30 s"]
    results = list(zip(short + long, responses, strict=True))
    target_calls = [(call, response) for call, response in results if call.is_enrolled and response["candidates"]]
    for seconds in DURATIONS:
        outcomes = defaultdict(list)
        for call, response in target_calls:
            if call.seconds == seconds:
                outcomes["same best match"].append(response["candidates"][0]["speaker_id"] == best_by_call[call])
                outcomes["target ranked first"].append(response["candidates"][0]["speaker_id"] == call.speaker)
        for (call, response), cost in product(results, FALSE_ACCEPT_COSTS):
            if call.seconds == seconds:
                name = get_identified_speaker(response, cost)
                if call.is_enrolled:
                    outcomes[f"cost {cost}: target identified"].append(name == call.speaker)
                    outcomes[f"cost {cost}: target misidentified"].append(name not in (None, call.speaker))
                else:
                    outcomes[f"cost {cost}: out-of-set accepted"].append(name is not None)
        metrics |= {f"{name}, {seconds} s, %": 100 * np.mean(flags) for name, flags in outcomes.items()}
    numbered_calls = enumerate(short[:TIMED_ENROLLMENT_COUNT])
    time_requests({"enroll": [(f"/v1/speakers/temporary-{index}/enrollments", call) for index, call in numbered_calls]})
    for index in range(min(TIMED_ENROLLMENT_COUNT, len(short))):
        server.client.delete(f"/v1/speakers/temporary-{index}").raise_for_status()
    metrics["memory MB"] = get_memory_mb(server)

    target_count = sum(call.is_enrolled for call in short)
    print(f"Gallery of {size:,}, {len(enrollment_audio)} real; {len(short)} calls, of which {target_count} by targets")
    print(*(f"  {name:44}{value:8.1f}" for name, value in metrics.items()), sep="\n", flush=True)
    return metrics


def get_identified_speaker(response: dict, cost_false_accept: float) -> str | None:
    """Return the speaker id that identify would return at `cost_false_accept`, or None."""
    threshold = Costs(cost_false_accept=cost_false_accept).posterior_threshold
    return next((match["speaker_id"] for match in response["candidates"] if match["probability"] >= threshold), None)


def search_exhaustively(service: Service, calls: Sequence[Call]) -> dict[Call, str]:
    """Return each call's best match. As in identify, speakers are ranked by their LLR minus their margin."""
    system, margins = service.speakers.system, service.speakers.margin_tracker.sync()
    tests = system.prepare_tests([system.extractor.extract_from_audio(decode_audio(call.audio)) for call in calls])
    best, best_llrs = np.full(len(calls), "", object), np.full(len(calls), -np.inf)
    query = select(scoring_models.c.speaker_id, scoring_models.c.content).execution_options(yield_per=BATCH_SIZE)
    with service.database.begin_snapshot() as connection:
        for rows in connection.execute(query).partitions():
            ids, contents = zip(*rows, strict=True)
            models = SpeakerModels.from_bytes(contents)
            llrs = system.compute_llr(models, tests)
            llrs = llrs - margins.get_speaker_margins(ids, system.compute_index_vectors(models))[:, None]
            best = np.where(llrs.max(axis=0) > best_llrs, np.array(ids, object)[llrs.argmax(axis=0)], best)
            best_llrs = np.maximum(best_llrs, llrs.max(axis=0))
    return dict(zip(calls, best.tolist(), strict=True))


if __name__ == "__main__":
    main()
