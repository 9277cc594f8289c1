"""Signal models, held to a plain NumPy loop over their saved weights."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas
import pytest
from scipy.special import expit
from sklearn import linear_model, metrics

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.sklearn import SignalClassifier
from tests import served
from tests.running import arrays, assert_same_run, finish, read, start, summary, train

INPUTS, TARGETS = ["volts", "amps", "mode"], ["charge", "heat"]
FLAGS = "--task signal --columns volts+amps+mode,charge+heat --hiddenSize 6 --seqLength 16"


def recordings(seed, lengths):
    """Each has a missing input now and then, and its heat in only every third row."""
    random, frames = np.random.default_rng(seed), []
    for number, length in enumerate(lengths):
        volts, amps = random.normal(400, 2, length), random.normal(0, 1, length)
        mode = random.choice(["run", "=idle"], length)
        charge = pandas.Series(amps * (mode == "run")).ewm(alpha=0.3).mean() * 10 + 50
        heat = np.where(np.arange(length) % 3, np.nan, abs(volts - 400))
        amps[random.random(length) < 0.1] = np.nan
        cells = {"volts": volts, "amps": amps, "mode": mode, "charge": charge, "heat": heat}
        frames.append(pandas.DataFrame({"cell_id": f"c{number}"} | cells))
    return pandas.concat(frames, ignore_index=True).round(3)


TRAIN, VALID, NEW = recordings(0, [90, 50, 7]), recordings(1, [40]), recordings(2, [300, 1, 30])
NEW.loc[[5, 6, 301], "volts"] = np.nan  # Training never missed this one.


def write_data():
    for name, frame in {"train": TRAIN, "valid": VALID, "test": NEW}.items():
        frame.to_csv(f"{name}.csv", index=False)
    return "--data train.csv --validData valid.csv --testData test.csv --batchSize 4"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("signal"))
        train(f"{FLAGS} {write_data()} --inputNoise 0.1 --maxEpoch 2 --runDir run")
    return folder / "run"


def features_of(recording):
    held, numbers = recording[INPUTS].ffill(), TRAIN[["volts", "amps"]]
    z_scores = ((held[numbers.columns] - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    others = [held["mode"] == "=idle", held["mode"] == "run", recording["amps"].isna()]
    return np.column_stack([z_scores, *others]).astype(float)


def expected_outputs(run, frame):
    weights, outputs = arrays(run, "best"), []
    layer = {
        name: weights[f"params/encoder/gru0/{name}"] for name in ("input", "recurrent", "bias")
    }
    for _, recording in frame.groupby("cell_id"):
        hidden = np.zeros(6)
        for features in features_of(recording):
            x = np.split(features @ layer["input"] + layer["bias"], 3)
            h = np.split(hidden @ layer["recurrent"], 3)
            update, reset = expit(x[0] + h[0]), expit(x[1] + h[1])
            hidden = update * hidden + (1 - update) * np.tanh(x[2] + reset * h[2])
            outputs.append(np.hstack([hidden, features]) @ weights["params/output/weight"])
    scaled = np.array(outputs) + weights["params/output/bias"]
    return scaled * TRAIN[TARGETS].std(ddof=0).to_numpy() + TRAIN[TARGETS].mean().to_numpy()


def printed(capsys, monkeypatch, flags, stdin=""):
    monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
    capsys.readouterr()
    eval_script.main(flags.split())
    return capsys.readouterr()


def test_predictions_are_those_of_a_plain_loop_with_scalers_from_the_training_rows(run):
    np.testing.assert_allclose(rnn7.load(run).predict(NEW), expected_outputs(run, NEW), atol=2e-4)


def test_an_output_depends_on_no_later_row(run):
    model, recording = rnn7.load(run), NEW[:300]
    before = model.predict(recording)
    for cut in (1, 6, 256):
        changed = pandas.concat([recording[:cut], recordings(3, [300])[cut:]])
        after = model.predict(changed)
        assert after[:cut] == before[:cut] and after[cut] != before[cut]


def test_the_scores_leave_out_missing_targets_and_the_baseline_is_ridge_regression(run):
    def lagged(frame):
        rows = [features_of(recording) for _, recording in frame.groupby("cell_id")]
        steps = [(np.arange(len(one))[:, None] - np.arange(64)).clip(0) for one in rows]
        design = np.vstack(
            [one[at].reshape(len(one), -1) for one, at in zip(rows, steps, strict=True)]
        )
        return np.column_stack([design, np.ones(len(design))])

    scores, ridge_errors = rnn7.load(run).test(NEW, quiet=True), []
    for name, predicted in zip(TARGETS, expected_outputs(run, NEW).T, strict=True):
        is_known, known = NEW[name].notna(), TRAIN[name].notna()
        pair = NEW[name][is_known], predicted[is_known]
        rmse, mae = metrics.root_mean_squared_error(*pair), metrics.mean_absolute_error(*pair)
        expected = {"rmse": rmse, "mae": mae, "r2": metrics.r2_score(*pair)}
        assert scores["per_target"][name] == pytest.approx(expected, abs=1e-4)
        mean = TRAIN[name].mean()
        ridge = linear_model.Ridge(fit_intercept=False)
        ridge.fit(lagged(TRAIN)[known], TRAIN[name][known] - mean)
        baseline = ridge.predict(lagged(NEW)[is_known]) + mean
        ridge_errors.append(metrics.root_mean_squared_error(pair[0], baseline))
    assert summary(run)["test_rmse"] == pytest.approx(scores["rmse"])
    assert summary(run)["baseline"]["rmse"] == pytest.approx(np.mean(ridge_errors), rel=1e-3)
    valid_loss = rnn7.load(run).test(VALID, quiet=True)["loss"]
    assert summary(run)["best_valid_loss"] == pytest.approx(valid_loss, rel=1e-4)


def test_stream_prints_what_predict_does_and_a_bad_row_keeps_the_state(run, capsys, monkeypatch):
    interleaved = NEW[280:].sort_values(
        "volts", key=lambda column: column.index % 30, kind="stable"
    )
    lines = interleaved.to_csv(index=False, sep=";", decimal=",").splitlines()
    Path("new.csv").write_text("\n".join(lines))
    whole = printed(capsys, monkeypatch, f"--model {run} --predict new.csv --plot new.png").out
    assert whole.startswith("cell_id,volts,amps,mode,charge,heat,predicted_charge,predicted_heat\n")
    assert Path("new.png").read_bytes().startswith(b"\x89PNG")

    lines[4:4] = ["c0;399;oops;run;;", "c0;399"]
    streamed = printed(capsys, monkeypatch, f"--model {run} --stream", "\n".join(lines))
    rows = streamed.out.splitlines()
    assert rows[4:6] == ["c0,399,oops,run,,,,", "c0,399,,,,,,"]
    assert "line 5 has no output" in streamed.err and "line 6 has no output" in streamed.err
    tables = ("\n".join(rows[:4] + rows[6:]), whole)
    frames = [pandas.read_csv(io.StringIO(table)) for table in tables]
    pandas.testing.assert_frame_equal(*frames, rtol=0, atol=2e-4)


def test_an_exported_folder_answers_each_row_before_the_next_is_sent(run):
    rnn7.load(run).export("folder/")
    process, expected = start("eval.py --model folder --stream"), expected_outputs(run, NEW[:8])
    for index, line in enumerate(NEW[:8][INPUTS].to_csv(index=False).splitlines(), -1):
        print(line, file=process.stdin, flush=True)
        cells = process.stdout.readline().split(",")
        assert index < 0 or list(map(float, cells[3:])) == pytest.approx(expected[index], abs=2e-4)
    assert finish(process).returncode == 0
    np.testing.assert_allclose(
        rnn7.load("folder").predict(NEW), expected_outputs(run, NEW), atol=2e-4
    )


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("volts,amps,mode\r399,1,run\r401,0,run\r", ""),
        ("# A pump\n# volts amps mode\n399 1 run\n401 0 run\n", ""),
        ("sep=;\nvolts;amps;mode\n399;1;run\n401;0;run\n", ""),
        ("399,1,run\n401,0,run\n", "--columns 1+2+3"),
    ],
)
def test_a_stream_answers_every_row_of_other_layouts(run, capsys, monkeypatch, text, flags):
    frame = pandas.DataFrame({"cell_id": "c", "volts": [399, 401], "amps": [1, 0], "mode": "run"})
    streamed = printed(capsys, monkeypatch, f"--model {run} --stream {flags}", text).out
    predicted = pandas.read_csv(io.StringIO(streamed)).iloc[:, -2:].to_numpy()
    assert predicted == pytest.approx(expected_outputs(run, frame), abs=2e-4)


def test_a_python_stream_takes_dicts_or_sequences_and_survives_bad_rows(run):
    stream, expected = rnn7.load(run).stream(), expected_outputs(run, NEW[:9])
    for rows in (NEW[:9].to_dict("records"), NEW[:9][INPUTS].to_numpy()):
        stream.reset()
        for row, outputs in zip(rows, expected, strict=True):
            for bad in ({"volts": 400}, [400, 1], [400, np.inf, "run"], [400, "x", "run"]):
                with pytest.raises(rnn7.BadInput):
                    stream.step(bad)
            assert stream.step(row) == pytest.approx(outputs, abs=2e-4)
    with pytest.warns(UserWarning, match="'mode' never was stop in training"):
        stream.step([400, 0, "stop"])


def test_the_onnx_file_takes_raw_readings_and_carries_its_state(run):
    rnn7.load(run).export("model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    readings = (
        NEW[:20][INPUTS].assign(mode=lambda frame: frame["mode"] == "run").to_numpy(np.float32)
    )
    state = {"h": np.zeros((1, 1, 6), np.float32), "last": np.full((1, 1, 3), np.nan, np.float32)}
    outputs = []
    for piece in np.split(readings, [1, 6]):  # The third piece starts with a missing value.
        names = ["predicted", "next_h", "next_last"]
        predicted, state["h"], state["last"] = session.run(names, {"readings": piece} | state)
        outputs.append(predicted)
    np.testing.assert_allclose(np.vstack(outputs), expected_outputs(run, NEW[:20]), atol=2e-4)


def test_the_server_takes_rows_as_objects_or_lists(run):
    rows = json.loads(NEW[:7].to_json(orient="records"))
    lists = [[row[name] for name in INPUTS] for row in rows]
    replies = served.replies(run, "predict", {"input": rows}, {"input": lists}, {"input": [1, 2]})
    expected = expected_outputs(run, NEW[:7])[:, 0]
    for reply in replies[:2]:
        assert [row["predicted_charge"] for row in reply["data"]] == pytest.approx(
            expected, abs=2e-4
        )
    assert replies[0]["traces"][1]["truth"] == [row["heat"] for row in rows]
    assert replies[2]["status"] == 400


def test_a_run_that_is_resumed_or_on_two_devices_is_the_same(run):
    flags = f"--flagfile {run}/flags.txt"
    train(f"{flags} --maxSteps 37 --runDir resumed")
    train("--resume --maxSteps 0 --runDir resumed")
    for name, array in arrays(run).items():
        np.testing.assert_array_equal(arrays("resumed")[name], array, name)
    train(f"{flags} --cpuDevices 2 --runDir shared")
    assert_same_run("shared", run, within=2e-3)


def test_a_label_is_learnt_from_the_rows_before_it():
    random = np.random.default_rng(0)
    inputs = random.choice([-1.0, 1.0], (900, 1))
    labels = np.where(inputs[:, 0] == np.roll(inputs[:, 0], 1), "same", "changed")
    model = SignalClassifier(
        hiddenSize=6,
        seqLength=16,
        batchSize=4,
        maxEpoch=3,
        learningRate=0.05,
        weightDecay=0,
        inputNoise=0,
    )
    model.fit(inputs[:600], labels[:600])
    assert (model.predict(inputs[600:]) == labels[600:])[1:].all()
    assert model.summary_["baseline"]["accuracy"] < 0.7  # No linear model can learn an XOR.
    scores = model.model_.test({"x0": inputs[:, 0], "y[0]": ["class 0"] * 900}, quiet=True)
    chosen = model.predict_proba(inputs)[:, 0]
    assert scores["loss"] == pytest.approx(-np.log(chosen).mean(), rel=1e-4)


def test_a_table_of_one_row_is_predicted(run, capsys, monkeypatch):
    Path("one.csv").write_text("volts,amps,mode\n399,1,run\n")
    cells = printed(capsys, monkeypatch, f"--model {run} --predict one.csv").out.split()[1]
    frame = pandas.DataFrame({"cell_id": "c", "volts": [399], "amps": 1, "mode": "run"})
    expected = expected_outputs(run, frame)[0]
    assert list(map(float, cells.split(",")[3:])) == pytest.approx(expected, abs=2e-4)


def test_outputs_stay_with_their_rows_if_ids_interleave_on_one_line_or_differ_in_case(run):
    frame = NEW.iloc[[0, 301, 1, 302, 2, 303]].rename(columns={"cell_id": "Cell_ID"})
    halves = (half.to_json(orient="records") for half in (frame[:3], frame[3:]))
    Path("new.jsonl").write_text("\n".join(halves))
    expected = expected_outputs(run, NEW)[frame.index]
    np.testing.assert_allclose(rnn7.load(run).predict("new.jsonl"), expected, atol=2e-4)


def test_ids_that_the_model_does_not_know_are_warned_of(run):
    with pytest.warns(UserWarning, match="one recording, whatever its 'pack_id'"):
        rnn7.load(run).predict(NEW.rename(columns={"cell_id": "pack_id"}))


@pytest.mark.parametrize("action", ["--predict new.csv", "--stream"])
def test_the_model_s_own_columns_in_another_order_are_refused(run, capsys, monkeypatch, action):
    NEW.to_csv("new.csv", index=False)
    with pytest.raises(rnn7.BadInput, match="'amps' in the place of 'volts'"):
        printed(capsys, monkeypatch, f"--model {run} {action} --columns amps+volts+mode")


def test_a_stream_keeps_a_state_for_each_group(run, capsys, monkeypatch):
    frame = NEW.iloc[[0, 301, 1, 302]]
    text = frame.assign(site=frame["cell_id"], cell_id="c").to_csv(index=False)
    streamed = printed(capsys, monkeypatch, f"--model {run} --stream --groupColumn site", text).out
    predicted = pandas.read_csv(io.StringIO(streamed)).iloc[:, -2:].to_numpy()
    assert predicted == pytest.approx(expected_outputs(run, NEW)[frame.index], abs=2e-4)


def test_a_fine_tuned_model_takes_the_names_and_the_ids_of_its_new_data(run):
    names = {"cell_id": "pack", "volts": "U", "charge": "level"}
    TRAIN.rename(columns=names).to_csv("new.csv", index=False)
    flags = f"--initFrom {run} --data new.csv --columns U+amps+mode,level+heat --idColumn pack"
    header = read(flags).preprocessor.to_header()
    assert header["layout"]["ids"] == ["pack"] and header["targets"] == ["level", "heat"]
    assert header["inputs"][0]["name"] == "U"
    assert header["inputs"][0]["mean"] == pytest.approx(TRAIN["volts"].mean())


def test_columns_that_pandas_numbers_from_0_are_not_mixed_up():
    values = np.random.default_rng(0).normal(size=(30, 4)).round(2)
    flags = {"task": "signal", "data": pandas.DataFrame(values), "quiet": True, "validFraction": 0}
    with pytest.raises(rnn7.BadInput, match="counts the columns from 1"):
        rnn7.train(**flags, columns="0+1,3")
    run = rnn7.train(**flags, columns="2+3,4", hiddenSize=2, maxSteps=1, runDir="run")
    model = rnn7.load(run)
    predicted = model.predict(values[:, 1:3])
    assert model.predict(pandas.DataFrame(values)) == predicted
    stream = model.stream()
    stepped = [stream.step(row) for _, row in pandas.DataFrame(values).iterrows()]
    assert stepped == pytest.approx(predicted, abs=1e-4)
    rmse = metrics.root_mean_squared_error(values[:, 3], predicted)
    assert model.test(pandas.DataFrame(values), quiet=True)["rmse"] == pytest.approx(rmse)
