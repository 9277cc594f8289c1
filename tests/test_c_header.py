"""C headers of untrained models, which are compiled and held to what the models give in Python."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.data.dialect import Dialect
from rnn7.data.mel import MelFrontEnd
from rnn7.data.series.recording_layout import RecordingLayout
from rnn7.data.series.recordings import Recordings
from rnn7.data.series.series import Series
from rnn7.inference import c_export, model_file
from rnn7.inference.loading import load_params, model_of, network_of
from rnn7.models import quantization, weights
from rnn7.models.settings import Architecture
from rnn7.storage import archive, trees
from rnn7.system.errors import BadInput
from rnn7.tasks.auto import Budget
from rnn7.tasks.predicting import ExamplePreprocessor
from rnn7.tasks.preprocessor import ModelConfig
from rnn7.tasks.registry import TASKS
from rnn7.tasks.series_inputs import SeriesInputs
from rnn7.tasks.signal import SignalPreprocessor
from rnn7.tasks.signal_inputs import InputColumn, SignalInputs
from rnn7.tasks.signal_targets import RowLabels, RowNumbers
from rnn7.tasks.sound_inputs import SoundInputs
from rnn7.tasks.sound_rules import HIDDEN_SIZES
from rnn7.tasks.targets import Classes, LabelSets, Numbers
from rnn7.training.reading import read_dataset
from tests.running import FIXTURES, settings

STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Werror", "-pedantic"]
NAMES = ['say "hi" */ ??/', "back\\slash\n\\", "/* é1 温度 \u202e $costs model_step %s"]
COLUMNS = (
    InputColumn(NAMES[0], True, 3.7, 0.2),
    InputColumn("constant", False),
    InputColumn("mode", True, categories=["idle", "idle!", NAMES[1]]),
    InputColumn(NAMES[2], False, -150.0, 40.0),
)
SERIES = SeriesInputs([1.0, -20.0], [0.5, 30.0], 3, NAMES[:2], [-200.0], is_reversed=False)
# The first is what the spoken digits get. The second has several frames in a step.
SPEECH = MelFrontEnd(8000, 256, 128, 1, 24, 1e-6, [0.0] * 48 + [-4.0], [2.0] * 49)
MACHINE = MelFrontEnd(2000, 64, 32, 3, 5, 1e-6, [0.1] * 10 + [-2.0], [1.5] * 11)


def needs(*programs):
    absent = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(absent), reason=f"needs {', '.join(absent)}")


def signal(cell, layers, targets, columns=COLUMNS):
    texts = [column.name for column in columns if column.categories]
    layout = RecordingLayout([column.name for column in columns], targets.names, [], texts, 0)
    preprocessor = SignalPreprocessor(layout, SignalInputs(columns), targets)
    dialect = Dialect(na_values=("-200", "1", "none"))  # A category's index is never missing.
    return ModelConfig("signal", Architecture(cell, layers, 7, 7), preprocessor, dialect)


def pooled(cell, units, inputs, targets, bag_of_words=False):
    task = "classify" if targets.labels else "regress"
    preprocessor = ExamplePreprocessor(inputs, targets, bag_of_words)
    return ModelConfig(task, Architecture(cell, 1, units, 5), preprocessor)


def untrained(config):
    bound = 2 / config.architecture.hidden_size**0.5
    params = weights.initialize(network_of(config).weights(), seed=0, bound=bound)
    return model_file.ModelFile(Path(), config, trees.named({"params": params}))


CONFIGS = {
    "int": signal("lstm", 2, RowNumbers(tuple(NAMES[:2]), (50.0, -1.0), (20.0, 0.01))),
    "3-way": signal("rnn", 1, RowLabels(("fault",), labels=tuple(NAMES))),
    "gait": pooled("gru", 6, SERIES, LabelSets(NAMES, 0.7), bag_of_words=True),
    "wear": pooled("lstm", 5, replace(SERIES, segment=1), Numbers(100.0, 8.0)),
    "hum": pooled("gru", 32, SoundInputs(MACHINE), Classes(NAMES, 0.6)),
}
QUANTIZED = {"3-way", "hum"}
# Its argument names a model. It reads floats and writes floats, after each row or piece of sound.
PROGRAM = r"""
#include <stdio.h>
#include <string.h>
#define INT_SELF_TEST
#define MODEL_3_WAY_SELF_TEST
#define GAIT_SELF_TEST
#define WEAR_SELF_TEST
#define HUM_SELF_TEST
#include "int.h"
#include "int.h"
#include "3-way.h"
#include "gait.h"
#include "wear.h"
#include "hum.h"

#define RUN(name, inputs, outputs, call)                     \
  if (!strcmp(argv[argc - 1], #name)) {                      \
    name##_state state;                                      \
    float in[inputs], out[outputs];                          \
    memset(&state, 0xFF, sizeof state);                      \
    name##_reset(&state);                                    \
    while (fread(in, sizeof in, 1, stdin)) {                 \
      call;                                                  \
      fwrite(out, sizeof out, 1, stdout);                    \
    }                                                        \
    return name##_self_test();                               \
  }

int main(int argc, char **argv) {
  RUN(int, INT_INPUTS, INT_OUTPUTS, int_step(&state, in, out))
  RUN(model_3_way, 4, MODEL_3_WAY_OUTPUTS, model_3_way_step(&state, in, out))
  RUN(gait, GAIT_INPUTS, GAIT_OUTPUTS, (gait_step(&state, in), gait_result(&state, out)))
  RUN(wear, WEAR_INPUTS, WEAR_OUTPUTS, (wear_step(&state, in), wear_result(&state, out)))
  RUN(hum, 50, HUM_OUTPUTS, (hum_push(&state, in, 50), hum_result(&state, out)))
  printf("%s|%s|%s|", hum_labels[0], int_output_names[1], int_input_names[3]);
  printf("%d %d %d", INT_MODE_IS_IDLE, INT_MODE_IS_IDLE_2, INT_MODE_IS_BACK_SLASH);
  return 0;
}
"""


class Exports:
    """The headers, the models as they were written, and one program that has them all."""

    def __init__(self, folder):
        self.folder, self.models = folder, {}
        for name, config in CONFIGS.items():
            quantize = "int8" if name in QUANTIZED else None
            written = c_export.write(untrained(config), folder / f"{name}.h", quantize)
            self.models[name] = model_of(config, load_params(written), network_of(config))
        (folder / "main.c").write_text(PROGRAM)
        self.compile("cc", "-std=c99", "-O1", "-ffast-math", "main.c", "-o", "main", "-lm")

    def compile(self, *command):
        subprocess.run([*command, *STRICT], cwd=self.folder, check=True)

    def run(self, name, inputs):
        """Its exit code is that of the self-test."""
        command, content = [self.folder / "main", name], np.float32(inputs).tobytes()
        outputs = np.frombuffer(subprocess.check_output(command, input=content), np.float32)
        return outputs.reshape(len(inputs), -1)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs cc")
    return Exports(tmp_path_factory.mktemp("headers"))


def assert_close(actual, expected):
    assert (abs(actual - expected).max(axis=0) < 1e-4 * np.ptp(expected, axis=0)).all()


@pytest.mark.parametrize(
    ("name", "prefix", "count"), [("int", "int", 100_000), ("3-way", "model_3_way", 500)]
)
def test_a_signal_model_gives_what_it_gives_in_python(exports, name, prefix, count):
    random, model = np.random.default_rng(0), exports.models[name]
    rows = random.normal([3.7, 0, 0, -150], [0.2, 1, 1, 40], (count, 4)).astype(np.float32)
    rows[:, 2] = random.choice([0, 1, 2, 0, 1, 2, 3, -1, 0.5], count)  # Three are no category.
    rows[50:60, 0] = 1e30
    is_missing = random.random(rows.shape) < 0.2
    is_missing[:3] = True
    rows[is_missing] = random.choice([np.nan, np.inf, -np.inf, -200], is_missing.sum())

    cells = list(np.where(is_missing, np.nan, rows).astype(float).T)
    texts = dict(enumerate(COLUMNS[2].categories))
    cells[2] = np.array([texts.get(index, "") for index in cells[2]], object)
    inputs = {column.name: values for column, values in zip(COLUMNS, cells, strict=True)}
    raw = model.outputs(Recordings(inputs, {}, np.array(["a"]), np.array([count]), np.zeros(1)))
    expected = np.exp(raw) if model.targets.labels else np.array(model.targets.values(raw))
    assert_close(exports.run(prefix, rows), expected)


def pooled_outputs(model, inputs):
    preprocessor = model.preprocessor
    batch = preprocessor.inputs.batch(preprocessor.inputs.encode(inputs), np.arange(len(inputs)))
    outputs = preprocessor.targets.postprocess(jax.jit(model.network.predict)(model.params, batch))
    return np.exp(outputs) if preprocessor.targets.labels else outputs


@pytest.mark.parametrize("name", ["gait", "wear"])
def test_a_series_has_its_result_after_every_step(exports, name):
    steps = np.random.default_rng(0).normal([1, -20], [0.5, 30], (16, 2)).astype(np.float32)
    steps[[0, 6, 7, 8, 9, 15]], steps[2, 0], steps[4, 1], steps[11, 0] = np.nan, np.nan, -200, 1e9
    starts = [Series.of_steps(steps[: end + 1].tolist()) for end in range(len(steps))]
    assert_close(exports.run(name, steps), pooled_outputs(exports.models[name], starts))


def test_sound_has_its_result_after_every_piece_even_before_the_first_step(exports):
    model, times = exports.models["hum"], np.arange(1000)
    noise = np.random.default_rng(0).normal(0, 0.01, len(times))
    pieces = (0.3 * np.sin(times**2 / 700) + noise).astype(np.float32).reshape(-1, 50)
    starts = [(pieces[: end + 1].ravel(), MACHINE.sample_rate) for end in range(len(pieces))]
    clips = [model.parse(start) for start in starts]
    assert_close(exports.run("hum", pieces), pooled_outputs(model, clips))


def test_names_stay_text_and_categories_get_constants(exports):
    printed = subprocess.check_output([exports.folder / "main"]).decode()
    assert printed == "|".join([*NAMES, "0 1 2"])
    text = (exports.folder / "int.h").read_text("ascii")
    assert re.findall("#include.*", text) == ["#include <math.h>"]


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(command.split(), marks=needs(command.split()[0]), id=command)
        for command in ["g++ -x c++ -std=c++11", "clang -std=c99", "clang++ -x c++ -std=c++17"]
    ],
)
def test_other_compilers_give_no_warning(exports, command):
    exports.compile(*command, "-fsyntax-only", "main.c", "hum.h")


@needs("cc")
def test_the_self_test_fails_if_a_weight_is_wrong(exports):
    text = (exports.folder / "wear.h").read_text()
    Path("wear.h").write_text(re.sub(r"(output_bias\[1\] = \{\s*)", r"\g<1>0.01f + ", text))
    Path("main.c").write_text('#include "wear.h"\nint main(void) { return wear_self_test(); }')
    subprocess.run(["cc", "-DWEAR_SELF_TEST", "main.c", "-lm"], check=True)
    assert subprocess.run(["./a.out"]).returncode == 1


@needs("arm-none-eabi-gcc", "qemu-system-arm")
def test_the_default_model_of_spoken_digits_runs_on_a_small_cortex_m4(capsys):
    config = pooled("gru", HIDDEN_SIZES[0], SoundInputs(SPEECH), Classes([*"0123456789"], 0.7))
    c_export.write(untrained(config), Path("digits.h"), "int8")
    board = FIXTURES / "cortex_m4"
    chip = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Os -Wdouble-promotion"
    linking = ["-nostartfiles", "--specs=nano.specs", "-T", board / "board.ld", "-lm"]
    command = ["arm-none-eabi-gcc", *chip.split(), *STRICT, "-I.", board / "main.c", *linking]
    subprocess.run(command, check=True)
    emulator = "qemu-system-arm -M mps2-an386 -display none -nic none -semihosting -kernel a.out"
    run = subprocess.run(emulator.split(), capture_output=True, text=True, timeout=100, check=True)
    failures, used = map(int, run.stderr.split()[-2:])

    (sizes,) = re.findall(r"([\d,]+) bytes of state, and about ([\d,]+)", capsys.readouterr().err)
    reported = sum(int(size.replace(",", "")) for size in sizes)
    assert failures == 0 and 0.7 * reported < used <= reported < 16 * 1024


def test_rounding_makes_up_for_its_errors_where_the_inputs_are_correlated():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(500, 3)) @ random.normal(size=(3, 40))
    matrix = random.normal(size=(40, 9)) * np.geomspace(1e-3, 10, 9)
    matrix[:, 0] = 0
    steps = abs(matrix[:, 1:]).max(axis=0) / 127
    nearest = np.c_[matrix[:, 0], (matrix[:, 1:] / steps).round() * steps]
    np.testing.assert_allclose(quantization.rounded(matrix).dequantized(), nearest, rtol=1e-6)
    compensated = quantization.rounded(matrix, inputs).dequantized()
    errors = [(inputs @ (rounded - matrix)).std() for rounded in (compensated, nearest)]
    assert errors[0] < errors[1] / 2


def saved(config, name="model.safetensors"):
    archive.write(Path(name), untrained(config).arrays, config.file_header())
    return name


def test_the_score_is_that_of_the_rounded_weights(capsys):
    config = signal("gru", 1, RowNumbers(("y",), (0.0,), (1.0,)), (InputColumn("x", False, 0, 1),))
    Path("in.csv").write_text("x\n" + "".join(f"{np.sin(row):.3f}\n" for row in range(20)))
    written = c_export.write(untrained(config), Path("expected.h"), "int8")
    archive.write(Path("rounded.safetensors"), written.arrays, config.file_header())
    eval_script.main(["--model", "rounded.safetensors", "--predict", "in.csv"])
    Path("test.csv").write_text(capsys.readouterr().out.replace("predicted", "y"))

    scores = []
    for flags in (["--quantize", "int8"], []):
        eval_script.main(["--model", saved(config), "--export=a.h", "--test=test.csv", *flags])
        printed = capsys.readouterr()
        scores.append(json.loads(printed.out)["rmse"])
    assert scores[0] < 2e-5 < scores[1]
    # It has 21 + 147 + 8 weights and 21 + 1 biases, and remembers 1 feature and 7 units.
    assert "Flash: 792 bytes" in printed.err and "RAM: 32 bytes" in printed.err
    assert "Multiplications a step: 176" in printed.err


def test_an_input_is_read_in_float32_as_in_c_unless_that_would_blur_it():
    speed, time = InputColumn("speed", False, 2388.1, 0.07), InputColumn("time", False, 1.7e9, 500)
    inputs = SignalInputs((speed, time))
    readings = inputs.readings({"speed": np.array([2388.07]), "time": np.array([1.7e9 + 1])})
    (features,), _ = inputs.features(readings, np.ones(1, bool), inputs.nothing_read)
    in_c = (np.float32(2388.07) - np.float32(2388.1)) / np.float32(0.07)
    assert features == pytest.approx([in_c, 1 / 500], rel=1e-6)


def test_numbers_that_a_float_cannot_hold_are_reported(capsys):
    column = InputColumn("time", False, 1.7e9, 500.0)
    targets = RowNumbers(("y",), (0.0,), (1.0,))
    c_export.write(untrained(signal("rnn", 1, targets, (column,))), Path("a.h"), None)
    assert "'time' is about 1.7e+09 and varies by 500" in capsys.readouterr().err
    with pytest.raises(BadInput, match=r"the number 1e\+40, which a C float cannot"):
        config = signal("rnn", 1, targets, (replace(column, mean=1e40),))
        c_export.write(untrained(config), Path("b.h"), None)


@pytest.mark.parametrize(
    ("model", "path", "quantize", "message"),
    [
        ("format3/series", "a.h", None, "also reads backwards; train one with --nobidirectional"),
        ("format3/classify", "a.h", None, "export this model to FOLDER/ or NAME.onnx"),
        ("format3/lm", "a.h", "int8", "export this model to FOLDER/ or NAME.onnx"),
        ("format3/series", "a.onnx", "int8", "--quantize: has an effect only with --export NAME.h"),
        ("format3/series", "a.h/", "int8", "--quantize: has an effect only with --export NAME.h"),
        ("format3/series", "a.h", "int4", "must be int8"),
        ("format3/series", "заряд.h", None, "use ASCII letters"),
        ("format3/series", "math.h", None, "would hide the math.h"),
        ("format3/series", "mine.h", None, "exists, and rnn7 did not write it"),
    ],
)
def test_what_cannot_be_written_is_refused(model, path, quantize, message):
    Path("mine.h").write_text("/* Written by me. */")
    with pytest.raises(BadInput, match=message):
        rnn7.load(FIXTURES / model).export(path, quantize=quantize)
    assert [file.name for file in Path().iterdir()] == ["mine.h"]


def test_a_stored_series_model_still_reads_from_the_end_and_is_refused():
    header = SERIES.to_header()
    del header["is_reversed"]
    config = pooled("gru", 4, SeriesInputs.from_header(header), Numbers(0.0, 1.0))
    with pytest.raises(BadInput, match="reads from the end; train a new one"):
        c_export.write(untrained(config), Path("a.h"), None)


def test_by_default_a_series_model_reads_forward_and_with_both_directions_it_pads_first():
    rows = (f"{'ab'[row % 2]},{row},1,2,3,4,5.5\n" for row in range(8))
    Path("a.csv").write_text("".join(rows))
    for flags, is_reversed in (("", False), ("--bidirectional", True)):
        task = settings(f"--task classify --data a.csv {flags}").task
        dataset = read_dataset(task)
        assert "bidirectional" not in TASKS["classify"].auto(dataset, Budget({})).flags
        preprocessor = TASKS["classify"].configure(dataset, task)
        network = TASKS["classify"].network(task.architecture, preprocessor)
        assert network.input.is_reversed == is_reversed
