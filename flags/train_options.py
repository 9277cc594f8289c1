"""The flags of train.py."""

from dataclasses import replace
from pathlib import Path

from rnn7.data import tokenizers
from rnn7.flags import device, kinds, predecessors
from rnn7.flags.kinds import (
    BELOW_ONE,
    MAX_STEPS,
    NOT_NEGATIVE,
    POSITIVE,
    Condition,
    Flag,
    boolean,
    input_path,
    integer,
    one_of,
    path,
    when,
)
from rnn7.flags.parsing import FLAGFILE, PLUGIN, Script
from rnn7.flags.reading import READING
from rnn7.tasks.registry import TASKS
from rnn7.tasks.text import TextTask

RECIPES = Path(__file__).with_name("recipes")
MAX_WIDTH, MAX_LAYERS = 2**20, 64

FOR_TEXT = "tokenizer maxVocabSize embeddingSize wordDropout labelSmoothing".split()

DECAYING = when("lrDecay", "linear", "epoch")
BY_EPOCHS = Condition(
    f"{DECAYING.text}, and no --saturateStep or --saturateTime",
    lambda values: (
        DECAYING.holds(values) and not (values["saturateStep"] or values["saturateTime"])
    ),
)
BY_THE_CLOCK = Condition(
    "--saturateTime", lambda values: values["saturateTime"] and values["lrDecay"] == "linear"
)
METRICS = list(dict.fromkeys(name for task in TASKS.values() for name in task.metrics))
FRESH = Condition("fresh weights, not --initFrom", lambda values: not values["initFrom"])
NO_VALID_DATA = Condition("no --validData", lambda values: not values["validData"])
UNTIED = Condition(
    "a table that is not the output layer too",
    lambda values: (
        not values["tieEmbeddings"] or getattr(TASKS[values["task"]], "has_encoder", False)
    ),
)


def _by_task(flags: list[Flag]) -> list[Flag]:
    """A flag that some tasks list as theirs is refused with the others."""

    def restricted(flag: Flag) -> Flag:
        names = [task.name for task in TASKS.values() if flag.name in task.flags]
        if flag.name in FOR_TEXT:
            names = [task.name for task in TASKS.values() if isinstance(task, TextTask)]
        return replace(flag, needs=when("task", *names)) if 0 < len(names) < len(TASKS) else flag

    return list(map(restricted, flags))


def _default(name: str) -> str:
    """For a flag's help, where the default is the task's."""
    tasks: dict[object, list[str]] = {}
    for task in (each for each in TASKS.values() if hasattr(each, name)):
        tasks.setdefault(getattr(task, name), []).append(task.name)
    return f"(default: {'; '.join(f'{it} for ' + ', '.join(names) for it, names in tasks.items())})"


DATA = [
    Flag(
        "task",
        next(iter(TASKS)),
        one_of(*TASKS),
        ", ".join(f"{task.name} ({task.summary})" for task in TASKS.values()),
    ),
    input_path(
        "data",
        "A file, folder or archive, or one of "
        f"{', '.join(name for task in TASKS.values() for name in task.corpora)} "
        "(default: data/cornell_movie_dialogs if it exists, else demo)",
    ),
    input_path(
        "validData",
        "Validation files. A folder's *train*, *valid* and *test* are found",
    ),
    input_path("testData", "Test files, scored once at the end with the best model"),
    Flag(
        "validFraction",
        None,
        BELOW_ONE,
        "The share held out: whole conversations or examples, or the end of a text "
        "(default: 0.05; 0 for demo)",
        NO_VALID_DATA,
    ),
    *READING,
    Flag(
        "tokenizer",
        None,
        one_of(*tokenizers.NAMES),
        f"cased, word, char, whitespace or bpe {_default('tokenizer')}",
    ),
    Flag(
        "maxVocabSize",
        0,
        integer(0),
        "Keep the most frequent tokens, the 2 special ones included; 0 is all, or 8000 for bpe",
    ),
    Flag(
        "maxLength", None, integer(1, MAX_STEPS), f"Tokens kept of a text {_default('max_length')}"
    ),
    Flag(
        "saveData",
        None,
        path,
        "Write the examples as they were read into this folder, as JSON Lines",
    ),
    boolean("dryRun", "Read the data, print its counts and some examples, and stop"),
]
MODEL = [
    Flag("cell", "lstm", kinds.layer_name, "lstm, gru, rnn, or the name of a layer in --plugin"),
    PLUGIN,
    Flag("numLayers", 1, integer(1, MAX_LAYERS), "Recurrent layers"),
    Flag("hiddenSize", 300, integer(1, MAX_WIDTH), "Units in each layer"),
    Flag(
        "embeddingSize",
        None,
        integer(1, MAX_WIDTH),
        "Width of an embedding (default: --hiddenSize)",
    ),
    boolean("tieEmbeddings", "Use the decoder's embedding as the output layer too"),
    boolean("bidirectional", "The encoder reads both ways, with half of --hiddenSize for each"),
    Flag("dropout", 0, BELOW_ONE, "The share of units dropped after the embedding and each layer"),
    Flag("wordDropout", 0, BELOW_ONE, "The share of tokens that are read as unknown in training"),
    Flag("labelSmoothing", 0, BELOW_ONE, "The share of each training target that is spread evenly"),
    Flag("softmaxSamples", 0, integer(0), "Train against at most N tokens an update; 0 is all"),
    Flag(
        "uniform",
        0,
        NOT_NEGATIVE,
        "Start all weights within this bound; 0 scales each by its layer",
        FRESH,
    ),
    input_path(
        "initFrom",
        "Start from the weights and vocabulary of a run folder, model file or model.t7",
    ),
]
LEARNING = [
    Flag("batchSize", 10, integer(1), "Examples an update, over all devices together"),
    Flag("learningRate", 0.001, POSITIVE, "The rate at the start"),
    Flag(
        "lrDecay",
        "linear",
        one_of("linear", "epoch", "schedule", "none"),
        "linear (at every update), epoch (as Torch7), schedule or none",
    ),
    Flag(
        "minLR",
        "0.00001",
        NOT_NEGATIVE,
        "The floor of the rate",
        when("lrDecay", "linear", "epoch", "schedule"),
    ),
    Flag(
        "saturateEpoch",
        20,
        integer(1),
        "The rate has reached --minLR when this epoch ends",
        BY_EPOCHS,
    ),
    Flag(
        "saturateStep",
        None,
        integer(1),
        "The rate has reached --minLR at this update",
        when("lrDecay", "linear"),
    ),
    Flag(
        "saturateTime",
        None,
        kinds.positive_duration,
        "The rate has reached --minLR after this time, such as 10m, or by any --saturateStep",
        when("lrDecay", "linear"),
    ),
    Flag(
        "saturateAims",
        None,
        kinds.aims,
        "The record in a run's flags.txt, which is followed in place of the clock",
        BY_THE_CLOCK,
    ),
    Flag(
        "schedule",
        None,
        kinds.rate_table,
        "EPOCH:RATE,...: the rate once that epoch has ended",
        when("lrDecay", "schedule"),
    ),
    Flag("warmupSteps", 0, integer(0), "Raise the rate from zero over the first N updates"),
    Flag(
        "optimizer", "adam", one_of("adam", "sgd", "rmsprop", "muon"), "adam, sgd, rmsprop or muon"
    ),
    Flag(
        "momentum",
        0.9,
        BELOW_ONE,
        "Momentum, or Adam's first beta",
        when("optimizer", "adam", "sgd", "muon"),
    ),
    Flag("gradientClipping", 5, NOT_NEGATIVE, "Clamp each element of the gradient; 0 is off"),
    Flag("cutoffNorm", 0, NOT_NEGATIVE, "Clip the gradient's global norm; 0 is off"),
    Flag("weightDecay", 0, NOT_NEGATIVE, "Decoupled decay of the matrices"),
    boolean(
        "denseEmbeddings", "Update every embedding row at each step, not only those seen", UNTIED
    ),
]
RUN = [
    Flag("maxEpoch", 50, integer(1), "Epochs in all, also on a resumed run"),
    Flag("maxSteps", 0, integer(0), "Finish after N updates; 0 is no limit"),
    Flag("maxTries", 0, integer(0), "Stop after N epochs with no better model; 0 is never"),
    Flag(
        "maxTime",
        None,
        kinds.duration,
        "Finish once this command has run so long, such as 90s, 45m or 12h; 0 is no limit",
    ),
    Flag("validEvery", 0, integer(0), "Also validate every N updates, besides each epoch"),
    Flag(
        "selectBy",
        None,
        one_of("loss", *METRICS),
        f"What chooses the best model in validation: loss, {', '.join(METRICS)} "
        + _default("select_by"),
    ),
    Flag("keep", 0, integer(0), "Also keep the models of the last N validations"),
    Flag("seed", 1, integer(0), "Of the first weights, the order of batches and dropout"),
    Flag("runDir", None, path, "The run's folder (default: a new one under runs/)"),
    boolean(
        "resume", "Continue the run in --runDir with its own flags, or start it if there is none"
    ),
    Flag(
        "checkpointEvery",
        0,
        integer(0),
        "Also save every N updates, besides each epoch and every 5 minutes",
    ),
    boolean("tensorboard", "Write TensorBoard events into the run's folder"),
    Flag(
        "recipe",
        None,
        str,
        "auto chooses the model and the schedule from the data and --maxTime; none keeps the "
        "defaults given here. Or a named set of flags: "
        f"{', '.join(sorted(each.stem for each in RECIPES.glob('*.flags')))} "
        + _default("default_recipe"),
    ),
    FLAGFILE,
]
OF_TASKS = list({flag.name: flag for task in TASKS.values() for flag in task.own_flags}.values())
DEVICE = device.ONE_DEVICE + device.SEVERAL_DEVICES

SCRIPT = Script(
    "train.py",
    "Usage: python train.py [flags]\nTrains a recurrent network, for any --task.",
    {
        "Device": DEVICE,
        "Data": _by_task(DATA),
        "Model": _by_task(MODEL),
        "Of one task": _by_task(OF_TASKS),
        "Learning": LEARNING,
        "Run": RUN,
    },
    predecessors.TRAIN,
)
