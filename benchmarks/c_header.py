"""Times one step of an exported C header beside onnxruntime, on one core.

Usage: python -m benchmarks.c_header [COMPILER FLAGS...], by default cc -O3 -march=native.

The header does all that a signal model does, and is called once for each row. onnxruntime is at
its best: it runs only the recurrent operator, on 2,000 steps in each call.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rnn7.data.series.recording_layout import RecordingLayout
from rnn7.inference import c_export
from rnn7.inference.loading import load_params, network_of
from rnn7.inference.model_file import ModelFile
from rnn7.models import weights
from rnn7.models.onnx_graph import Graph
from rnn7.models.settings import Architecture
from rnn7.storage import trees
from rnn7.system import console
from rnn7.tasks.preprocessor import ModelConfig
from rnn7.tasks.signal import SignalPreprocessor
from rnn7.tasks.signal_inputs import InputColumn, SignalInputs
from rnn7.tasks.signal_targets import RowNumbers

INPUTS, STEPS, ROUNDS = ("a", "b", "c"), 2000, 50  # The fastest round counts.
PROGRAM = f"""
#include <stdio.h>
#include <time.h>
#include "timed.h"

int main(void) {{
  static float rows[{STEPS}][TIMED_INPUTS];
  timed_state state;
  volatile float used;
  double best = 1e9;
  for (int t = 0; t < {STEPS}; t++)
    for (int i = 0; i < TIMED_INPUTS; i++) rows[t][i] = sinf(t * (i + 1));
  timed_reset(&state);
  for (int round = 0; round < {ROUNDS}; round++) {{
    clock_t start = clock();
    for (int t = 0; t < {STEPS}; t++) {{
      float out;
      timed_step(&state, rows[t], &out);
      used = out;
    }}
    best = fmin(best, (double)(clock() - start) / CLOCKS_PER_SEC);
  }}
  printf("%g", best);
}}
"""


def random_model(cell: str, units: int) -> ModelFile:
    inputs = SignalInputs(tuple(InputColumn(name, False, 0.0, 1.0) for name in INPUTS))
    targets = RowNumbers(("y",), (0.0,), (1.0,))
    layout = RecordingLayout(INPUTS, targets.names, ids=(), texts=(), width=0)
    preprocessor = SignalPreprocessor(layout, inputs, targets)
    config = ModelConfig("signal", Architecture(cell, 1, units, units), preprocessor)
    params = weights.initialize(network_of(config).weights(), seed=0)
    return ModelFile(Path(), config, trees.named({"params": params}))


def header_seconds(model: ModelFile, quantize: str | None, compiler: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        c_export.write(model, Path(folder, "timed.h"), quantize)
        Path(folder, "main.c").write_text(PROGRAM)
        subprocess.run([*compiler, "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
        return float(subprocess.check_output([Path(folder, "main")]))


def onnxruntime_seconds(model: ModelFile) -> float:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # type: ignore[import-untyped]

    stack, graph = network_of(model.config).layers, Graph(is_single=False)
    layer = load_params(model)[stack.name][stack.layer_names()[0]]
    rows = graph.input("rows", np.float32, [STEPS, 1, len(INPUTS)])
    _, hidden, *_ = stack.layer.to_onnx(graph, [layer], rows, "", (), "forward")
    graph.output("hidden", hidden, [1, 1, stack.units])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.serialize({}), options)

    angles = np.outer(range(STEPS), range(1, len(INPUTS) + 1))
    inputs, seconds = {rows: np.sin(angles, dtype=np.float32)[:, None]}, []
    for _ in range(ROUNDS):
        start = time.thread_time()
        session.run(None, inputs)
        seconds.append(time.thread_time() - start)
    return min(seconds)


def main(compiler: list[str]) -> None:
    table = [["Microseconds a step", "Header", "Header, int8", "onnxruntime"]]
    for cell in ("lstm", "gru"):
        for units in (48, 96):
            model = random_model(cell, units)
            seconds = [header_seconds(model, quantize, compiler) for quantize in (None, "int8")]
            seconds.append(onnxruntime_seconds(model))
            table.append([f"{cell}, {units}", *(f"{1e6 * best / STEPS:.2f}" for best in seconds)])
    print(console.table(table))


if __name__ == "__main__":
    main(sys.argv[1:] or ["cc", "-O3", "-march=native"])
