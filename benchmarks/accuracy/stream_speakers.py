"""False and true accepts over whole streamed calls, compared with uploads, and the time to an accept.

    EIGENVOX_CORPUS=DIR python -m benchmarks.accuracy.stream_speakers [BUNDLE] [--tune]

Every call of `speaker-eval-phone` is enrolled whole, and streamed against every other. `--tune` compares the stopping
rule's offsets on `speaker-calibration` with a simulated telephone channel instead. No gallery margin is applied.
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.support.cli import DEFAULT_SPEAKER_STARTER, print_table, report_checks
from benchmarks.support.streams import StreamBenchmark, iter_interim_results
from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.early_stopping import SpeakerStoppingRule
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.evaluation.trials import generate_default_trials


@dataclass(frozen=True)
class ScoreTrajectories:
    """[trials, updates]. The last column is the final result, which also pads calls with fewer updates."""

    llrs: Floats
    audio_seconds: Floats
    speech_seconds: Floats
    is_target: Mask


def main() -> None:
    benchmark = StreamBenchmark.from_command_line(__doc__, DEFAULT_SPEAKER_STARTER)
    trajectories = compute_trajectories(SpeakerSystem.load(benchmark.bundle), benchmark)

    rules = {"Stream": SpeakerStoppingRule(), "Stream without an offset": SpeakerStoppingRule(accept_offset=0)}
    if benchmark.is_tuning:
        rules |= {f"Accept offset {offset}": SpeakerStoppingRule(accept_offset=offset) for offset in (0.5, 1.5, 2)}
        rules |= {f"Reject offset {offset}": SpeakerStoppingRule(reject_offset=offset) for offset in (2, 4, 6)}
    upload = compute_metrics(trajectories, None)
    rows = {"Upload": upload} | {title: compute_metrics(trajectories, rule) for title, rule in rules.items()}
    target_count, impostor_count = trajectories.is_target.sum(), (~trajectories.is_target).sum()
    print(f"{benchmark.dataset_name}: {target_count} target and {impostor_count} impostor trials\n")
    body = ([title, *(f"{value:.2f}" for value in row.values())] for title, row in rows.items())
    print_table([[benchmark.title, *upload], *body])

    stream = rows["Stream"]
    true_accept_loss = upload["True accepts %"] - stream["True accepts %"]
    report_checks(
        {
            "false accepts under 0.6%": stream["False accepts %"] < 0.6,
            "true accepts within 5 points": true_accept_loss <= 5,
        }
    )


def compute_trajectories(system: SpeakerSystem, benchmark: StreamBenchmark) -> ScoreTrajectories:
    calls = list(benchmark.iter_calls())
    final_voiceprints = [system.extractor.extract([samples], TELEPHONE_SAMPLE_RATE) for samples in calls]
    models = system.enroll([[final_voiceprint] for final_voiceprint in final_voiceprints])
    tables = []  # for each call: [2 + models, updates]
    for samples, final_voiceprint in zip(calls, final_voiceprints, strict=True):
        interim_results = list(iter_interim_results(system.extractor, samples))
        voiceprints = [*(interim.voiceprint for interim in interim_results), final_voiceprint]
        audio_seconds = [*(interim.audio_seconds for interim in interim_results), len(samples) / TELEPHONE_SAMPLE_RATE]
        llrs = system.compute_llr(models, system.prepare_tests(voiceprints))
        tables.append(np.vstack([audio_seconds, [voiceprint.seconds for voiceprint in voiceprints], llrs]))
    max_update_count = max(table.shape[1] for table in tables)
    padded = np.array([np.pad(table, ((0, 0), (0, max_update_count - table.shape[1])), "edge") for table in tables])
    trials = generate_default_trials(benchmark.recordings)
    return ScoreTrajectories(
        padded[trials.test, 2 + trials.model], padded[trials.test, 0], padded[trials.test, 1], trials.is_target
    )


def compute_metrics(trajectories: ScoreTrajectories, rule: SpeakerStoppingRule | None) -> dict[str, float]:
    """Return the metrics when `rule` stops each stream. If it is None, use the final result, as for an upload."""
    costs = Costs()
    lower_bound, upper_bound = rule.get_bounds(costs) if rule else (-np.inf, np.inf)
    should_stop = (trajectories.llrs <= lower_bound) | (trajectories.llrs >= upper_bound)
    should_stop[:, -1] = True
    stop_indices = np.arange(len(should_stop)), should_stop.argmax(axis=1)
    is_accepted, is_target = trajectories.llrs[stop_indices] >= costs.threshold, trajectories.is_target
    return {
        "False accepts %": 100 * is_accepted[~is_target].mean(),
        "True accepts %": 100 * is_accepted[is_target].mean(),
        "True speakers rejected %": 100 * (trajectories.llrs[stop_indices] < 0)[is_target].mean(),
        "Median s to accept": np.median(trajectories.audio_seconds[stop_indices][is_accepted & is_target]),
        "of which speech": np.median(trajectories.speech_seconds[stop_indices][is_accepted & is_target]),
        "Median s for an impostor": np.median(trajectories.audio_seconds[stop_indices][~is_target]),
    }


if __name__ == "__main__":
    main()
