"""The flags of eval.py."""

import csv
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rnn7.data.dialect import Dialect
from rnn7.devices.settings import Request
from rnn7.flags import device, kinds, predecessors
from rnn7.flags.inputs import PLUGIN, READING
from rnn7.flags.kinds import (
    NOT_NEGATIVE,
    Condition,
    Flag,
    Values,
    boolean,
    input_path,
    integer,
    path,
)
from rnn7.flags.parsing import FLAGFILE, Script, build
from rnn7.inference import c_export, mistakes
from rnn7.inference.forecasts import checked_levels
from rnn7.inference.settings import EvalSettings
from rnn7.system import figures, outputs
from rnn7.system.errors import BadInput

KEY_VARIABLE = "RNN7_API_KEY"
ACTIONS = ("score", "test", "predict", "export", "serve", "stream")
GENERATING = Condition(
    "neither --score nor --export", lambda values: not (values["score"] or values["export"])
)
SHOWING = Condition(
    "no --score, --test, --predict, --stream, --export or --serve",
    lambda values: not _actions(values),
)
SCORING = Condition(
    "--score, --test, --predict, --stream or --novel",
    lambda values: any(values[name] for name in ("score", "test", "predict", "stream", "novel")),
)
TESTING = Condition("--test or --predict", lambda values: values["test"] or values["predict"])
ONLY_TESTING = Condition("--test", lambda values: values["test"])
WRITING_C = Condition("--export NAME.h", lambda values: _names_a_header(values["export"]))
SERVING = Condition("--serve", lambda values: values["serve"] is not None)
SEARCHING = Condition("--beam above 1", lambda values: values["beam"] > 1)
SAMPLING = Condition(
    "sampling, so with no --beam, --score or --export and no --temperature 0",
    lambda values: GENERATING.holds(values) and values["beam"] == 1 and values["temperature"] != 0,
)


def _levels(text: str) -> tuple[float, ...]:
    parts = [part.strip() for part in text.split(",")]
    return checked_levels([float(p) if p.replace(".", "", 1).isdecimal() else p for p in parts])


def _series_names(text: str) -> tuple[str, ...]:
    """Reads a row of CSV, so that a name with a comma can be quoted."""
    names = next(csv.reader(kinds.typed_text(text).splitlines(), skipinitialspace=True), [])
    if not names or "" in names:
        raise ValueError("must be names with commas between them")
    return tuple(names)


ACTION = [
    input_path(
        "model",
        "A run folder, a sweep's folder for its best run, a model file, an exported folder, or "
        "neuralconvo's model.t7 (default: the newest in runs/)",
    ),
    PLUGIN,
    Flag(
        "prompt",
        None,
        kinds.typed_text,
        "Answer this one prompt, or continue this text",
        SHOWING,
    ),
    boolean("debug", "Show the top tokens and their probabilities at each step", SHOWING),
    boolean("json", "Print each output as a JSON line, with its log-probability", SHOWING),
    Flag("count", None, integer(1), "Print N samples (default: 10 for lines, else 1)", SHOWING),
    replace(
        input_path("novel", "Leave out repeats, and samples that occur in this file"), needs=SHOWING
    ),
    input_path("score", "Print the log-probability of each pair or line of this file"),
    input_path("test", "Print the loss and the task's metrics on this file"),
    input_path("predict", "Print this file's rows with the model's outputs added; - is a pipe"),
    boolean("stream", "Answer each CSV row of standard input at once, with a signal model"),
    Flag(
        "plot",
        None,
        path,
        "Draw the confusion matrix of --test, a forecast or a signal into this file",
        TESTING,
    ),
    Flag(
        "mistakes",
        None,
        path,
        "Write the wrong examples into this CSV file, the most confident first",
        ONLY_TESTING,
    ),
    Flag("level", None, _levels, "A forecast's intervals, such as 80,95 (default: 80)", TESTING),
    Flag("series", None, _series_names, "The series to forecast or draw (default: all)", TESTING),
    *(replace(flag, needs=SCORING) for flag in READING),
    Flag(
        "export",
        None,
        path,
        "Write a FOLDER/ that runs with no JAX, one NAME.onnx, or one C header NAME.h, which "
        "--test then scores",
    ),
    Flag("quantize", None, kinds.one_of("int8"), "int8 stores the matrices in bytes", WRITING_C),
    Flag(
        "serve", None, integer(0, 65535), "Serve a page and an API on this port; 0 is any free one"
    ),
    Flag("host", "127.0.0.1", kinds.host, "The address to listen on", SERVING),
    Flag(
        "apiKey",
        None,
        kinds.api_key,
        f"The key that the API asks for; or set {KEY_VARIABLE}",
        SERVING,
    ),
    Flag(
        "allowHost",
        None,
        kinds.host_names,
        "Names besides localhost that the server answers to, such as a proxy's: model.example",
        SERVING,
    ),
    Flag(
        "allowOrigin",
        None,
        kinds.origins,
        "Other sites whose pages may call the API, such as https://a.example,http://localhost:3000",
        SERVING,
    ),
    FLAGFILE,
]
DECODING = [
    Flag(
        "length",
        None,
        integer(1),
        "Tokens to generate: at most N for dialog and lines (default: the model's --maxLength), "
        "exactly N for lm (default: 1000)",
        GENERATING,
    ),
    Flag(
        "temperature",
        None,
        NOT_NEGATIVE,
        "The sampling temperature; 0 is greedy (default: 1, but 0 for dialog with no --topK or "
        "--topP)",
        GENERATING,
    ),
    Flag("topK", 0, integer(0), "Sample among the K most likely tokens; 0 is all", SAMPLING),
    Flag(
        "topP",
        1,
        kinds.UP_TO_ONE,
        "Sample among the top tokens whose probabilities add up to P",
        SAMPLING,
    ),
    Flag("seed", None, integer(0), "The seed for sampling (default: 1)", SAMPLING),
    Flag("beam", 1, integer(1, 1024), "The width of the beam search", GENERATING),
    Flag("nBest", 1, integer(1), "Print the N best of the beam, or of the labels", SHOWING),
    Flag(
        "lengthPenalty",
        1,
        NOT_NEGATIVE,
        "Rank by log-probability over length to this power",
        SEARCHING,
    ),
    Flag(
        "maxRepeats",
        None,
        integer(0, 16),
        "How often a phrase may occur in a row; 0 is no limit (default: 3, but 0 when sampling)",
        GENERATING,
    ),
]
ONLY_TRAINING = {
    flag.name: "it is for train.py, and eval.py runs on one device"
    for flag in device.SEVERAL_DEVICES
}


def _actions(values: Values) -> list[str]:
    """Lists the actions that were asked for. `--serve 0` is one."""
    return [
        f"--{name}" for name in ACTIONS if values[name] is not None and values[name] is not False
    ]


def _validate_action(values: Values) -> None:
    actions = _actions(values)
    tests_a_header = actions == ["--test", "--export"] and WRITING_C.holds(values)
    if len(actions) > 1 and not tests_a_header:
        raise BadInput(f"{' and '.join(actions)}: run one at a time")
    says_how_to_run = values["precision"] == "bfloat16" or values["kernel"] == "native"
    if values["export"] and (says_how_to_run or values["logDevicePlacement"]):
        reason = "is tested as it was written" if tests_a_header else "runs nothing"
        raise BadInput(
            f"--export: {reason}; leave out --precision, --kernel and --logDevicePlacement"
        )


def _validate_decoding(values: Values) -> None:
    if values["beam"] > 1 and (values["count"] or values["novel"]):
        raise BadInput("--count and --novel are for samples; with --beam use --nBest")
    if values["beam"] > 1 and values["temperature"]:
        raise BadInput("--beam searches and --temperature samples; keep one")
    if values["maxRepeats"] == 1:
        raise BadInput("--maxRepeats 1: must be 0 or at least 2")


def _validate_one_device(values: Values) -> None:
    if values["gpu"] == "all" or (isinstance(values["gpu"], tuple) and len(values["gpu"]) > 1):
        raise BadInput("--gpu: eval.py runs on one device; name one")


SCRIPT = Script(
    "eval.py",
    "Usage: python eval.py [flags]\nChats, samples, predicts, scores, tests, exports or serves.",
    {"Action": ACTION, "Decoding": DECODING, "Device": device.ONE_DEVICE},
    predecessors.EVAL | ONLY_TRAINING,
    validators=[_validate_action, _validate_decoding, _validate_one_device, device.validate_device],
)


def parse(arguments: Sequence[str]) -> tuple[Request, EvalSettings]:
    from_files, typed = SCRIPT.read(arguments)
    displaced = device.displaced_by(typed)
    given = {name: text for name, text in from_files.items() if name not in displaced} | typed
    SCRIPT.refuse_unused(given, SCRIPT.values(given))
    values = SCRIPT.validate(given)

    if SERVING.holds(values) and not values["apiKey"] and KEY_VARIABLE in os.environ:
        try:
            values["apiKey"] = kinds.api_key(os.environ[KEY_VARIABLE])
        except ValueError as error:
            raise BadInput(f"{KEY_VARIABLE}: {error}; fix it or unset it") from None
    if values["temperature"] is None:
        if "topK" in given or "topP" in given:
            values["temperature"] = 1.0
        elif "beam" in given:
            values["temperature"] = 0.0

    path_flags = "model score test predict plot mistakes export novel plugin".split()
    settings = build(
        EvalSettings,
        values,
        dialect=build(Dialect, values),
        decoding_flags=tuple(flag.name for flag in DECODING if flag.name in given),
        exports_folder=bool(values["export"]) and _names_a_folder(values["export"]),
        **{name: Path(values[name]) for name in path_flags if values[name]},
    )
    if settings.plot:
        figures.check(settings.plot)
    if settings.mistakes:
        outputs.check("--mistakes", settings.mistakes, mistakes.FORMATS)
    return build(Request, values, concurrent=values["serve"] is not None), settings


def _names_a_header(path: str | None) -> bool:
    return path is not None and c_export.is_header(Path(path)) and not _names_a_folder(path)


def _names_a_folder(path: str) -> bool:
    """Tells whether --export writes a folder to this path, and not one file."""
    return path.endswith(os.sep) or (os.path.isdir(path) and not path.endswith((".onnx", ".h")))
