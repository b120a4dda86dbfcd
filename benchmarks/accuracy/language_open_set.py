"""Out-of-set languages through the API: the fallback rate, and the accuracy before and after enrolling them.

    EIGENVOX_CORPUS=DIR python -m benchmarks.accuracy.language_open_set BUNDLE [--every 1]

A language is out of set if it is absent from the bundle's calibration data. Tests are the first 10 s of each call.
"""

import io
import tempfile
from statistics import mean

import soundfile

from benchmarks.support.cli import create_parser
from benchmarks.support.corpus import get_corpus_directory
from eigenvox.trainer.data.manifest import read_manifest
from tests.support.server import Server

TEST_SECONDS = 10


def read_calls(manifest: str, seconds: int | None = TEST_SECONDS) -> list[tuple[str, bytes]]:
    calls = []
    for recording in read_manifest(get_corpus_directory() / manifest, "language"):
        samples, sample_rate = soundfile.read(recording.path, dtype="float32")
        wav = io.BytesIO()
        soundfile.write(
            wav, samples[: seconds and seconds * sample_rate].clip(-1, 1), sample_rate, "PCM_16", format="WAV"
        )
        calls.append((recording.language, wav.getvalue()))
    return calls


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("bundle")
    parser.add_argument("--every", type=int, default=1, help="Test only every nth call in the calibrated languages.")
    arguments = parser.parse_args()
    in_set_calls, out_of_set_calls = read_calls("language-eval-phone.csv"), read_calls("language-other-phone.csv")
    in_set_codes, out_of_set_codes = (
        sorted({language for language, _ in group}) for group in (in_set_calls, out_of_set_calls)
    )
    in_set_calls = in_set_calls[:: arguments.every]

    bundles = ("--speaker-bundle", "speaker-fast", "--language-bundle", arguments.bundle)
    with tempfile.TemporaryDirectory() as directory, Server(directory, *bundles) as server:

        def identify_calls(group: list[tuple[str, bytes]], **params: str) -> list[tuple[str, dict]]:
            post = server.client.post
            return [
                (language, post("/v1/languages/identify", content=wav, params=params).raise_for_status().json())
                for language, wav in group
            ]

        def print_rate(name: str, outcomes: list[bool]) -> None:
            print(f"{name:52} {100 * mean(outcomes):5.1f}% of {len(outcomes)}", flush=True)

        def check_top_languages(responses: list[tuple[str, dict]], codes: dict[str, str]) -> list[bool]:
            """Return whether the top-ranked of `codes` is correct. Other candidates do not affect their order."""
            rankings = ([entry["language"] for entry in response["languages"]] for _, response in responses)
            best = (next((codes[code] for code in ranking if code in codes), None) for ranking in rankings)
            return [code == language for code, (language, _) in zip(best, responses, strict=True)]

        router = {"routes": {code: code for code in in_set_codes}, "fallback": "fallback"}
        server.client.put("/v1/routers/desk", json=router).raise_for_status()
        routes = [(language, response["route"]) for language, response in identify_calls(in_set_calls, router="desk")]
        print_rate("Candidates that are routed", [route != "fallback" for _, route in routes])
        print_rate("  of those, misrouted", [route != language for language, route in routes if route != "fallback"])
        print_rate(
            "Others that reach the fallback",
            [bool(response["reason"]) for _, response in identify_calls(out_of_set_calls, router="desk")],
        )

        for language, wav in read_calls("language-enrol.csv", None):
            response = server.client.post(f"/v1/languages/x-{language}/enrollments", content=wav)
            if response.json().get("code") != "not_enough_speech":
                response.raise_for_status()
        responses_by_group = {"Others": identify_calls(out_of_set_calls), "Calibrated": identify_calls(in_set_calls)}
        available_codes = {entry["language"] for entry in server.client.get("/v1/languages").json()["languages"]}
        for state, prefix in (("not enrolled", ""), ("enrolled", "x-")):
            codes = {code: code for code in in_set_codes} | {prefix + code: code for code in out_of_set_codes}
            if available_codes >= codes.keys():
                for group, responses in responses_by_group.items():
                    print_rate(
                        f"{group} correct among {len(codes)}, the others {state}", check_top_languages(responses, codes)
                    )


if __name__ == "__main__":
    main()
