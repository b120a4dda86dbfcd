"""CSV, directory and Kaldi manifests."""

from pathlib import Path

import pytest

from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording

CLEAN = "path,speaker,gender,channel,start,end\ncalls/a b.wav,007,f,1,0.5,12\ncalls/é.wav,NA,m,,,\n"

CSV_VARIANTS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.5", "0,5"),
    "delimiter directive": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "header case": CLEAN.replace("path,speaker", "Path, SPEAKER "),
    "title": "Calls of May,,,,,\n\n" + CLEAN,
    "blank rows": "\n,,,,,\n" + CLEAN.replace("\n", "\n\n,,,,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "short rows": CLEAN.replace("m,,,", "m"),
    "quoted": "\n".join(", ".join(f'"{cell}"' for cell in row.split(",")) for row in CLEAN.splitlines()),
    "spelled out": CLEAN.replace(",f,1,", ",Female,1.0,"),
    "concatenated": CLEAN + CLEAN,
}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return directory


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_parse_identically(tmp_path, variant):
    write_files(tmp_path, {"list.csv": CSV_VARIANTS[variant], "calls/a b.wav": ""})
    assert read_manifest(tmp_path / "list.csv", "speaker") == [
        Recording(
            tmp_path / "calls/a b.wav",
            "calls/a b.wav",
            "007",
            gender="f",
            decode_options=DecodeOptions(1),
            start=0.5,
            end=12,
        ),
        Recording(tmp_path / "calls/é.wav", "calls/é.wav", "NA", gender="m"),
    ]


def test_labels_are_unicode_normalized(tmp_path):
    write_files(tmp_path, {"list.csv": "path,speaker\na,Jos\u00e9 Ruiz\nb,Jose\u0301\u00a0Ruiz\n", "a": ""})
    assert {recording.speaker for recording in read_manifest(tmp_path / "list.csv", "speaker")} == {"José Ruiz"}


def test_row_overrides_default_decode_options_and_may_omit_label(tmp_path):
    write_files(tmp_path, {"list.csv": "path,language,Sample Rate,channel\na,en,16000,0\nb,,,\n", "a": ""})
    first, second = read_manifest(tmp_path / "list.csv", "language", DecodeOptions(1, "pcm16", 8000))
    assert (first.decode_options, first.language) == (DecodeOptions(0, "pcm16", 16000), "en")
    assert (second.decode_options, second.language) == (DecodeOptions(1, "pcm16", 8000), "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no recordings"),
        ("path,speaker\n", "lists no recordings"),
        ("file,speaker\na,x", "needs a 'path' column.*file, speaker"),
        ("path,who\na,x", "needs a 'speaker' column"),
        ("path,speaker,Speaker\na,x,y", "two 'speaker' columns"),
        ("path,speaker\na,", "No recording in .* has a speaker"),
        ("path,speaker\na,x\n\n,y", "row 4 has no path"),
        ("path,speaker\na,Smith, John", "row 2 has more cells"),
        ('path,speaker\na,"x\nb,y\nc,z', "row 2 .* stray quote"),
        ("path,speaker\na,x\na,y", "row 3 gives a a different speaker than .*row 2"),
        ("path,speaker,channel\na,x,left", "row 2: channel is 'left'"),
        ("path,speaker,start\na,x,nan", "row 2: start is 'nan'"),
        ('path,speaker,start\na,x,"1,234"', "row 2: start is '1,234'"),
        ("path,speaker,start,end\na,x,5,2", "row 2: end .* is not after start"),
        ('path,speaker,sample_rate\na,x,"8,000"', "row 2: sample_rate is '8,000'"),
        ("path,speaker,encoding\na,x,mp3", "row 2: encoding is 'mp3'"),
        ("path,speaker\nb,x", "None of the files"),
        ("path,speaker\na,José".encode("cp1252"), "not UTF-8"),
        ("path,speaker\na,x".encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_csv_raises_specific_error(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read_manifest(write_files(tmp_path, {"list.csv": text, "a": ""}) / "list.csv", "speaker")


def test_directory_tree_gives_labels_and_sessions_and_ignores_non_audio(tmp_path):
    names = ["007/may/a.wav", "007/b.ulaw", "bob/may/c.WAV", "bob/may/c.txt", "bob/._c.wav", ".DS_Store", "list.csv"]
    recordings = read_manifest(write_files(tmp_path, dict.fromkeys(names, "")), "speaker")
    assert [(recording.name, recording.speaker, recording.session) for recording in recordings] == [
        ("007/b.ulaw", "007", ""),
        ("007/may/a.wav", "007", "007/may"),
        ("bob/may/c.WAV", "bob", "bob/may"),
    ]
    assert [recording.language for recording in read_manifest(tmp_path, "language")] == ["007", "007", "bob"]


def test_top_level_files_are_accepted_only_without_label(tmp_path):
    write_files(tmp_path, {"a.wav": ""})
    assert read_manifest(tmp_path, None) == [Recording(tmp_path / "a.wav", "a.wav")]
    with pytest.raises(DataError, match=r"a\.wav is not in a speaker directory"):
        read_manifest(tmp_path, "speaker")


KALDI = {
    "audio/call 1.sph": "",
    "data/train/wav.scp": "call1\taudio/call 1.sph\r\n",
    "data/train/segments": "u1 call1 0.5 3.25\nu2 call1 4 -1 1\n",
    "data/train/utt2spk": "u1 ann\nu2 bob\n",
    "data/train/utt2lang": "u1 en\n",
    "data/train/spk2gender": "ann f\nbob m\n",
}


def test_kaldi_paths_resolve_from_any_working_directory(tmp_path):
    file = write_files(tmp_path, KALDI) / "audio/call 1.sph"
    assert read_manifest(tmp_path / "data/train", "speaker") == [
        Recording(file, "u1", "ann", "call1", "f", "en", start=0.5, end=3.25),
        Recording(file, "u2", "bob", "call1", "m", decode_options=DecodeOptions(1), start=4),
    ]


@pytest.mark.parametrize("segments", ["", "call-A call-A 0 -1\ncall-B call-B 0 -1 0\n"])
def test_kaldi_sph2pipe_commands_select_the_sides_of_a_call(tmp_path, segments):
    commands = "call-A sph2pipe -f wav -p -c 1 call.sph |\ncall-B /kaldi/sph2pipe_v2.5/sph2pipe -c 2 -f wav call.sph|"
    write_files(tmp_path, {"call.sph": "", "wav.scp": commands, "segments": segments})
    assert [(row.name, row.path, row.decode_options.channel) for row in read_manifest(tmp_path, None)] == [
        ("call-A", tmp_path / "call.sph", 0),
        ("call-B", tmp_path / "call.sph", 1),
    ]


def test_kaldi_recordings_that_share_a_file_need_a_channel(tmp_path):
    write_files(tmp_path, {"call.sph": "", "wav.scp": "call-A call.sph\ncall-B call.sph"})
    with pytest.raises(DataError, match=r"call-A and call-B are both .* with no channel"):
        read_manifest(tmp_path, None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("wav.scp", "call1 echo > ran |", "call1 is a command"),
        ("wav.scp", "call1 sph2pipe -c 1 -t 2:5 a.sph |", "call1 is a command"),
        ("wav.scp", "call1 sph2pipe -c 1 a.sph | sox - -t wav - speed 0.9 |", "call1 is a command"),
        ("wav.scp", "call1 a.wav\ncall1 b.wav", "line 2: call1 is listed twice"),
        ("segments", "u1 call9 0 1", "u1: its recording, call9, is not in"),
        ("segments", "u1 call1 0", "u1: a line of segments"),
        ("utt2spk", "u1", "line 1: nothing follows u1"),
    ],
)
def test_invalid_kaldi_directory_raises_specific_error_and_runs_no_command(tmp_path, monkeypatch, name, text, message):
    monkeypatch.chdir(write_files(tmp_path, KALDI | {f"data/train/{name}": text}))
    with pytest.raises(DataError, match=message):
        read_manifest(Path("data/train"), "speaker")
    assert not list(tmp_path.rglob("ran"))
