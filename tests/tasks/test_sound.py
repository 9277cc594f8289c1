"""Clips of sound with a label or a number each."""

import csv
import io
import os
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.data import spectrograms
from rnn7.data.augmentation import AugmentedClips, Strengths
from rnn7.data.clips import Clip
from rnn7.data.mel import MelFrontEnd
from rnn7.flags import train as train_flags
from rnn7.models.onnx_graph import Graph
from rnn7.system.errors import BadInput
from rnn7.tasks import sound_baseline, sound_rules
from rnn7.tasks.sound_inputs import SoundInputs
from tests.running import read, settings

RATE = 8000
FRONT_END = MelFrontEnd(RATE, 256, 128, 1, 8, 1e-6, [0.0], [1.0])
PITCHES = {"high": 1900, "low": 400}


def tone(hertz, seconds=0.2, rate=RATE, amplitude=0.3, seed=0):
    times = np.arange(round(seconds * rate)) / rate
    noise = np.random.RandomState(seed).normal(0, 0.02, len(times))
    return (amplitude * (np.sin(2 * np.pi * hertz * times) + noise)).astype(np.float32)


def write(path, samples, rate=RATE, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)


def write_folders(root, count=4):
    """Returns each clip's path within the root, and its label."""
    rows = [(f"{label}/{n}.wav", label) for label in PITCHES for n in range(count)]
    for seed, (path, label) in enumerate(rows):
        write(f"{root}/{path}", tone(PITCHES[label], seed=seed))
    return rows


def write_table(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(rows)


def listed(dataset, split="train"):
    return [(relative(str(clip)), str(target)) for clip, target in dataset.examples[split]]


def notes_of(dataset):
    return relative("\n".join(dataset.description.notes))


def relative(text):
    return text.replace(f"{os.getcwd()}/", "")


@pytest.fixture
def without_trials(monkeypatch):
    """Choosing the augmentation takes longer than reading a few clips."""
    monkeypatch.setattr(sound_rules, "TRIAL_STRENGTHS", ())


# The front end.


def test_mel_power_equals_librosas():
    """These are from librosa 0.11's `melspectrogram` with center=False, htk=True and norm=None."""
    times = np.arange(2000) / RATE
    chirp = 0.5 * np.sin(2 * np.pi * (200 * times + 7000 * times**2))
    power = FRONT_END.power(np.float32(chirp + 0.1 * np.sin(2 * np.pi * 1000 * times)))
    expected = [
        [55.3310, 1099.03, 381.472, 50.6832, 10.9059, 0, 0, 0],
        [0, 0, 0, 50.5339, 139.736, 1363.95, 43.2187, 0],
        [0, 0, 0, 50.5339, 10.9061, 0, 0.0138013, 1137.91],
    ]
    assert power.shape == (14, 8)
    np.testing.assert_allclose(power[[0, 6, 13]], expected, rtol=1e-5, atol=1e-5)


def test_features_are_the_shape_the_change_and_the_level():
    front_end = replace(FRONT_END, bands=2, floor=1.0, means=[0, 0, 0, 0, 1], deviations=[2] * 5)
    features = front_end.features(np.exp([[1.0, 3.0], [6.0, 2.0]]) - 1)
    np.testing.assert_allclose(2 * features, [[-1, 1, 0, 0, 1], [2, -2, 5, -1, 3]], atol=1e-6)


@pytest.mark.parametrize("frames_per_step", [1, 3])
def test_a_stream_gives_the_features_of_the_whole_clip(frames_per_step):
    front_end, samples = replace(FRONT_END, frames_per_step=frames_per_step), tone(700, 0.5)
    whole = front_end.features(front_end.power(samples))
    assert len(whole) == 30 // frames_per_step
    pieces = np.split(samples, [1, 100, 100, 700, 3999])
    np.testing.assert_allclose(
        front_end.features(front_end.power_of_blocks(pieces)), whole, 0, 1e-4
    )
    start = front_end.features(front_end.power(samples[:1000]))
    np.testing.assert_allclose(start, whole[: 6 // frames_per_step], 0, 1e-4)


@pytest.mark.parametrize("seconds", [0.01, 0.3])
def test_the_onnx_front_end_equals_numpys(seconds):
    front_end = replace(FRONT_END, frames_per_step=3, means=[0.5] * 17, deviations=[2.0] * 17)
    graph, samples = Graph(is_single=True), tone(700, seconds)
    SoundInputs(front_end).to_onnx(graph)
    graph.outputs[0] = graph.outputs[0]._replace(is_main=True)
    (features,) = onnxruntime.InferenceSession(graph.serialize({})).run(None, {"samples": samples})
    np.testing.assert_allclose(features, front_end.features(front_end.power(samples)), 0, 1e-3)


# Reading.


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.wav", 8000, "PCM_U8"),
        ("a.wav", 44100, "PCM_24"),
        ("a.flac", 48000, "PCM_16"),
        ("a.ogg", 22050, "VORBIS"),
        ("a.mp3", 16000, "MPEG_LAYER_III"),
    ],
)
def test_any_format_gives_the_mean_of_its_channels_at_the_models_rate(name, rate, subtype):
    wave = np.sin(2 * np.pi * 500 * np.arange(rate // 2) / rate)
    write(name, np.stack([0.6 * wave, 0.2 * wave], axis=1), rate, subtype=subtype)
    samples = np.concatenate(list(Clip.of_bytes(Path(name).read_bytes()).blocks(RATE)))
    expected = 0.4 * np.sin(2 * np.pi * 500 * np.arange(4000) / RATE)
    np.testing.assert_allclose(samples[400:-400], expected[400:-400], atol=0.03)


def test_folders_are_classes_and_splits(without_trials):
    rows = write_folders("clips/train")
    write("clips/test/low/a.flac", tone(400))
    Path("clips/notes.txt").write_text("Recorded in May\n")
    dataset = read("--task classify --data clips --validFraction 0")
    assert listed(dataset) == [(f"clips/train/{path}", label) for path, label in rows]
    assert listed(dataset, "test") == [("clips/test/low/a.flac", "low")]
    assert "Not used (not sound): clips/notes.txt" in notes_of(dataset)


def test_a_class_may_be_called_train(without_trials):
    write_folders("clips")
    os.rename("clips/low", "clips/train")
    assert read("--task classify --data clips").preprocessor.targets.labels == ["high", "train"]


def test_a_tables_paths_are_relative_to_it_even_in_an_archive(without_trials):
    write("set/audio/two  spaces.wav", tone(400))
    write("set/audio/b.wav", tone(800))
    write("set/audio/unlisted.wav", tone(900))
    rows = [("path", "score"), ("audio/two  spaces.wav", "1.5"), ("audio\\b.wav", "3")]
    write_table("set/clips.csv", rows)
    with zipfile.ZipFile("a.zip", "w") as archive:
        for path in Path("set").rglob("*.*"):
            archive.write(path)
    for data, folder in [("set/clips.csv", "set"), ("set", "set"), ("a.zip", "a.zip/set")]:
        dataset = read(f"--task regress --data {data} --validFraction 0")
        expected = [(f"{folder}/audio/two  spaces.wav", "1.5"), (f"{folder}/audio/b.wav", "3")]
        assert listed(dataset) == expected
    assert "Not used (in no row of the table): a.zip/set/audio/unlisted.wav" in notes_of(dataset)
    assert "the clip of 'path' and the number of 'score'" in notes_of(dataset)


def test_a_table_with_texts_too_is_read_for_them_unless_the_paths_are_named(without_trials):
    rows = [(path, f"a {label} note in {path[:-4]}", label) for path, label in write_folders(".")]
    write_table("a.csv", [("path", "text", "label"), *rows])
    line = "--task classify --data a.csv --validFraction 0"
    assert listed(read(line))[0] == ("a high note in high/0", "high")
    assert isinstance(read(f"{line} --columns path,label").examples["train"][0][0], Clip)


def test_a_group_of_clips_stays_in_one_split(without_trials):
    rows = [(path, label, f"person {path[-5]}") for path, label in write_folders(".")]
    write_table("a.csv", [("path", "label", "speaker"), *rows])
    dataset = read("--task classify --data a.csv --groupColumn speaker --validFraction 0.25")
    train, valid = ({path[-5] for path, _ in listed(dataset, name)} for name in ("train", "valid"))
    assert (len(train), len(valid), train & valid) == (3, 1, set())


def test_faulty_clips_are_named(without_trials):
    rows = write_folders("clips")
    Path("clips/low/damaged.wav").write_bytes(b"RIFF, but no more")
    write("clips/low/empty.wav", np.zeros(0))
    write("clips/low/silent.wav", np.zeros(800))
    Path("clips/low/cut.wav").write_bytes(Path("clips/low/0.wav").read_bytes()[:2000])
    dataset = read("--task classify --data clips --validFraction 0")
    notes = notes_of(dataset)
    assert len(dataset.train) == len(rows) + 2
    assert "low/damaged.wav (damaged, or in another format), clips/low/empty.wav (an empty" in notes
    assert "silent: clips/low/silent.wav" in notes
    assert "shorter than its header says: clips/low/cut.wav" in notes


def test_many_missing_clips_stop_the_run():
    rows = write_folders(".")
    write_table("a.csv", [("path", "label"), rows[0], *((f"{n}.wav", "low") for n in range(20))])
    with pytest.raises(BadInput, match=r"20 of 21 clips cannot be read: \S+/0.wav \(no such file"):
        read("--task classify --data a.csv")


def test_the_fingerprint_follows_the_bytes_and_not_the_paths(without_trials):
    write_folders("clips")
    shutil.copytree("clips", "moved")
    before = read("--task classify --data clips").fingerprint
    assert read("--task classify --data moved").fingerprint == before
    write("clips/low/0.wav", tone(401))
    assert read("--task classify --data clips").fingerprint != before


def test_a_str_is_never_opened_as_a_path():
    write("a.wav", tone(400))
    inputs = SoundInputs(FRONT_END)
    assert inputs.parse(Path("a.wav")) == inputs.parse(Path("a.wav").read_bytes())
    with pytest.raises(BadInput, match="is not a clip"):
        inputs.parse("a.wav")


@pytest.mark.parametrize("flag", ["--bidirectional", "--embeddingSize 7", "--bagOfWords"])
def test_flags_for_parts_that_it_lacks_are_refused(flag):
    with pytest.raises(BadInput, match=f"{flag.split()[0]}: a model of sound"):
        sound_rules.check_model(settings(f"--task classify --data clips {flag}").task)


def test_the_recipe_has_no_flags_for_words(without_trials, capsys):
    write_folders("clips")
    line = "--task classify --data clips"
    flag_file = train_flags.apply_auto_recipe(settings(line), read(line)).flag_file
    recipe = capsys.readouterr().err
    assert "--cell=gru" in recipe
    for flag in ("--charNgrams=5", "--wordPairs", "--maxVocabSize=50000"):
        assert flag not in recipe + flag_file


# Augmentation.


def test_an_epoch_can_be_resumed_on_any_number_of_devices_and_the_next_one_differs():
    write_folders("clips")
    train = read("--task classify --data clips --validFraction 0").train
    train = replace(train, strengths=Strengths(*[1.0] * len(Strengths._fields)))
    whole = list(train.for_training(3, 1).epoch((1, 2), 0))
    resumed = list(train.for_training(3, 2).epoch((1, 2), 1))
    assert len(resumed) == 2
    for batch, expected in zip(resumed, whole[1:], strict=True):
        np.testing.assert_allclose(batch["series"][:, :3], expected["series"], 0, 1e-5)
    firsts = [next(train.for_training(8, 1).epoch((1, epoch), 0))["series"] for epoch in (2, 3)]
    assert not np.isin(firsts[0][0], firsts[1][0])[:, -1].any()


def test_loudness_scales_the_power_and_pitch_moves_it():
    front_end = replace(FRONT_END, bands=24)
    clips = spectrograms.encode([Clip.of_samples(tone(1000), RATE)] * 200, front_end)
    members = np.arange(200)

    def power(**strengths):
        return AugmentedClips.of(clips, Strengths(**strengths), (0, 0)).power(members, 11)[0]

    np.testing.assert_array_equal(power(), clips.power(members, 11)[0])
    gains = 10 * np.log10(power(loudness=0.5) / power())
    assert np.ptp(gains, axis=(0, 2)).max() < 1e-3
    assert (gains.min(), gains.max()) == pytest.approx((-10, 10), abs=0.3)
    peaks = front_end.edges[1:-1][power(pitch=1)[0].argmax(axis=1)]
    assert 700 < peaks.min() < 900 and 1100 < peaks.max() < 1450


@pytest.mark.parametrize(("target", "other"), [("pitch", "loudness"), ("loudness", "pitch")])
def test_the_property_that_is_the_target_is_not_varied(target, other):
    random, rows = np.random.RandomState(0), [("path", "score")]
    for n in range(60):
        values = {"pitch": random.uniform(950, 1050), "loudness": random.uniform(0.2, 0.4)}
        write(f"{n}.wav", tone(values["pitch"], amplitude=values["loudness"], seed=n))
        rows.append((f"{n}.wav", f"{values[target]:.3f}"))
    write_table("a.csv", rows)
    strengths = read("--task regress --data a.csv --validFraction 0").train.strengths._asdict()
    assert strengths[target] == 0 and strengths[other] > 0


def test_a_change_that_confuses_only_two_of_many_classes_is_harmful():
    plain = np.full(10, 0.3)
    assert sound_rules._is_harmless(plain, plain + 0.1, growth=1)
    assert not sound_rules._is_harmless(plain, plain + np.array([0.3] * 2 + [0] * 8), growth=1)


def test_ridge_regressions_error_is_that_of_leaving_each_example_out(monkeypatch):
    monkeypatch.setattr(sound_baseline, "PENALTIES", np.array([0.1]))
    random = np.random.RandomState(0)
    features = random.normal(3, 2, (10, 3))
    truth = features[:, :1] + random.normal(size=(10, 1))
    design = np.c_[(features - features.mean(axis=0)) / features.std(axis=0), np.ones(10)]

    def solve(rows):
        gram = design[rows].T @ design[rows] + np.diag([1, 1, 1, 0])
        return np.linalg.solve(gram, design[rows].T @ truth[rows])

    errors = [design[n] @ solve(np.arange(10) != n) - truth[n] for n in range(10)]
    ridge = sound_baseline.Ridge.fit(features, truth)
    assert ridge.errors[0] == pytest.approx(np.mean(np.square(errors)) / truth.var(), rel=1e-4)
    np.testing.assert_allclose(features @ ridge.weights + ridge.bias, design @ solve(...), 1e-4)


# A whole model.


def test_a_model_learns_and_predicts_alike_from_every_form_of_a_clip(capsys):
    write_table("clips.csv", [("path", "label"), *write_folders(".")])
    run = rnn7.train(
        task="classify",
        data="clips.csv",
        runDir="run",
        hiddenSize=8,
        maxEpoch=12,
        learningRate=0.05,
        validFraction=0,
        quiet=True,
    )
    write("new/high/a.flac", tone(1900, 0.3, 16000), 16000)
    write("new/low/b.wav", tone(400, 0.4))
    model, samples = rnn7.load(run), soundfile.read("new/low/b.wav", dtype="float32")[0]
    forms = ["new/low/b.wav", Path("new/low/b.wav").read_bytes(), (samples, RATE)]
    expected = model.predict_proba(forms)
    np.testing.assert_allclose(expected, [expected[0]] * 3, atol=1e-6)
    assert model.test("new", quiet=True)["accuracy"] == 1

    model.export("model.onnx")
    (log_probs,) = onnxruntime.InferenceSession("model.onnx").run(None, {"samples": samples})
    np.testing.assert_allclose(np.exp(log_probs[0]), expected[0], atol=1e-4)

    model.export("folder/")
    Path("new/low/c.wav").write_bytes(b"damaged")
    capsys.readouterr()
    eval_script.main(["--model", "folder", "--predict", "new"])
    output = capsys.readouterr()
    header, high, low, damaged = csv.reader(io.StringIO(output.out))
    assert header == ["path", "predicted", "probability"]
    assert [high[:2], low[:2]] == [["new/high/a.flac", "high"], ["new/low/b.wav", "low"]]
    assert float(low[2]) == pytest.approx(expected[0, 1], abs=1e-4)
    assert damaged == ["new/low/c.wav", "", ""] and "new/low/c.wav" in output.err
