"""What is chosen for sound from the training data: the augmentation, and `--recipe auto`.

docs/sound.md explains the rules.
"""

import math
from typing import Any

import numpy as np

from rnn7.data.augmentation import AugmentedClips, AugmentedExamples, Strengths
from rnn7.data.supervised import Examples
from rnn7.system.errors import BadInput
from rnn7.tasks.auto import GATES, Plan, flops
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.settings import TaskSettings
from rnn7.tasks.sound_baseline import Ridge, random_members, statistics, target_matrix
from rnn7.tasks.targets import Targets

TRIAL_CLIPS, TRIAL_STRENGTHS = 600, (1.0, 0.5, 0.25)
# Errors are shares of a target's variance. `_is_harmless` has the meaning of these limits.
MAX_LOST_SHARE, NEGLIGIBLE_ERROR, MAX_EXCESS_ERROR = 0.3, 0.005, 0.15
# The error may grow by so much of itself. A label is still right after its score has moved a bit.
LABEL_ERROR_GROWTH, NUMBER_ERROR_GROWTH = 1.0, 0.1

HIDDEN_SIZES = (144, 128, 112)
MAX_WEIGHTS = 86_000  # At a byte each, a layer of so many fits in 128 KB of flash with its code.
# A run reads about so many steps of sound, within the limits of its epochs.
TRAINING_STEPS, MIN_EPOCHS, MAX_EPOCHS = 3_000_000, 10, 100
FEW_CLIPS = 1000


def augmented(train: Examples, targets: Targets, report: list[str]) -> AugmentedExamples:
    """Varies each property of the clips as much as it can be varied without hiding the target.

    Pitch says little of which word was spoken, and everything of which note was played. So each
    change is tried on ridge regression, and weakened if that then does clearly worse.
    """
    clips: Any = train.inputs
    members = random_members(train, TRIAL_CLIPS)
    truth = target_matrix(train, members, targets)

    def errors(**strengths: float) -> np.ndarray:
        varied = AugmentedClips.of(clips, Strengths(**strengths), (0, 0))
        return Ridge.fit(statistics(varied, members), truth).errors

    growth = LABEL_ERROR_GROWTH if targets.labels else NUMBER_ERROR_GROWTH
    plain, chosen = errors(), {}
    for name in Strengths._fields:
        harmless = (
            value
            for value in TRIAL_STRENGTHS
            if _is_harmless(plain, errors(**{name: value}), growth)
        )
        chosen[name] = next(harmless, 0.0)
    note = "Augmentation: " + ", ".join(f"{name} {value:.0%}" for name, value in chosen.items())
    report.append(note if min(chosen.values()) == 1 else f"{note}; more would hide the target")
    return AugmentedExamples(clips, train.targets, Strengths(**chosen))


def _is_harmless(plain: np.ndarray, varied: np.ndarray, growth: float) -> bool:
    """Compares each output's error without a change and with it.

    The mean error may grow by `growth` times itself, if most of the explained variance stays. No
    class may suffer far more than the others, as two do that differ only in what was changed.
    """
    added, error = varied - plain, plain.mean()
    most_added = max(min(growth * error, MAX_LOST_SHARE * (1 - error)), NEGLIGIBLE_ERROR)
    return bool(added.mean() <= most_added and added.max() - np.median(added) <= MAX_EXCESS_ERROR)


def plan(dataset: Dataset[Any]) -> Plan:
    train: Any = dataset.train
    num_features, steps = train.inputs.front_end.num_features, train.inputs.sequences.lengths.sum()
    weights = {size: GATES["gru"] * size * (num_features + size) for size in HIDDEN_SIZES}
    hidden_size = next(size for size in HIDDEN_SIZES if weights[size] <= MAX_WEIGHTS)
    targets = dataset.preprocessor.targets
    batch_size = 16 if len(train) < FEW_CLIPS else 32
    flags = {
        "cell": "gru",
        "hiddenSize": hidden_size,
        "dropout": 0.4 if targets.labels else 0.05,
        "weightDecay": 0.4 if targets.labels else 0.1,
        "labelSmoothing": 0.05 if targets.is_single_label else 0,
        "calibrate": True,
        "batchSize": batch_size,
        "learningRate": 0.006,
        "maxEpoch": min(max(round(TRAINING_STEPS / steps), MIN_EPOCHS), MAX_EPOCHS),
        "selectBy": "loss",
    }
    return Plan(flags, flops(weights[hidden_size], int(steps), math.ceil(len(train) / batch_size)))


def check_model(settings: TaskSettings) -> None:
    """Refuses the flags of parts that a model of sound lacks."""
    architecture = settings.architecture
    flags = {
        "bidirectional": architecture.bidirectional,
        "embeddingSize": architecture.embedding_size != architecture.hidden_size,
        "bagOfWords": settings.data.options["bagOfWords"],
    }
    for name, is_given in flags.items():
        if is_given:
            raise BadInput(
                f"--{name}: a model of sound reads its features as they are, and in one "
                "direction; leave it out"
            )
