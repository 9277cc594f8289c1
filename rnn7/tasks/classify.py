"""A classifier: an encoder reads a text, and gives its label or its several labels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data import separate
from rnn7.data.files import Document
from rnn7.data.labels import SEVERAL
from rnn7.data.readers import labelled
from rnn7.data.reading import Reading
from rnn7.data.separate import Labelled
from rnn7.data.settings import DataSettings
from rnn7.data.vocabulary import Vocabulary
from rnn7.flags.kinds import boolean
from rnn7.models.settings import Architecture
from rnn7.system.errors import BadInput
from rnn7.tasks import baseline, metrics
from rnn7.tasks.config import ModelConfig, Texts
from rnn7.tasks.from_series import Cases, FromTextOrSeries
from rnn7.tasks.from_text import FLAGS, FromText, TargetCodec, TargetCorpus
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.predicting import Baseline
from rnn7.tasks.settings import TaskSettings
from rnn7.tasks.targets import Classes, LabelSets, Targets, guessed_temperature

if TYPE_CHECKING:
    from rnn7.models.classifier import Classifier

GUESSED = "only a guess; to have it fitted, give --validData or a larger --validFraction"


class Classify(FromTextOrSeries):
    name, summary = "classify", "a text and its label"
    own_flags = (*FLAGS, boolean("calibrate", "Fit the probabilities to the validation data"))
    flags = (*FromText.flags, "multiLabel")
    select_by = "accuracy"
    data_kind, corpora = "labelled texts", ("banking77",)
    fields = ("text", "label")
    metrics = ("accuracy", "macro_f1")
    page = "labels"

    def parse(self, documents: Sequence[Document], reading: Reading) -> Iterator[Texts]:
        return self.cases(documents, reading) or labelled.read(documents, reading)

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Labelled:
        return separate.read_labelled(settings, known)

    def targets(self, corpus: Labelled, settings: DataSettings, known: Targets | None) -> Targets:
        if known and isinstance(known, LabelSets) != corpus.several_labels:
            has = "one label" if corpus.several_labels else "several labels"
            raise BadInput(f"--initFrom: that model gives a text {has}, unlike this data")
        if not corpus.several_labels:
            return Classes(corpus.vocabulary.labels)
        always = all(labels for _, labels in corpus.training)
        return LabelSets(corpus.vocabulary.labels, at_least_one=always)

    def codec(self, settings: TaskSettings, dataset: TargetCorpus) -> TargetCodec:
        codec = super().codec(settings, dataset)
        if not (settings.data.options.get("calibrate") and isinstance(codec.targets, Classes)):
            return codec
        guess = guessed_temperature(settings.regularization.label_smoothing)
        return replace(codec, given_targets=replace(codec.targets, temperature=guess))

    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Classifier:
        from rnn7.models.classifier import Classifier, MultiLabelClassifier

        kind = MultiLabelClassifier if architecture.multi_label else Classifier
        return kind(architecture, precision, kernel)

    def guessing_loss(self, codec: Any) -> float:
        if isinstance(codec.targets, LabelSets):
            return codec.targets.size * math.log(2)
        return super().guessing_loss(codec)

    def examples(
        self, config: ModelConfig[Any], documents: list[Document], reading: Reading
    ) -> Iterator[Texts]:
        several = config.architecture.multi_label
        reading.multi_label |= several
        for text, label in self.parse(documents, reading):
            if SEVERAL in label and not several:
                raise BadInput(
                    f"{text!r:.40} has several labels, and this model gives one; train it with "
                    "--multiLabel"
                )
            yield text, label

    def compare(self, outputs: Sequence[str], references: Sequence[str]) -> Metrics:
        return metrics.of_labels(outputs, references)

    def assess(self, codec: Any, outputs: list[np.ndarray], targets: Sequence[str]) -> Metrics:
        best = [codec.decode(each, 1)[0] for each in outputs]
        if isinstance(codec.targets, LabelSets):
            return metrics.of_label_sets([each.value for each in best], targets)
        right = [each.value == target for each, target in zip(best, targets, strict=True)]
        error = metrics.calibration_error([each.record["probability"] for each in best], right)
        return self.compare([each.value for each in best], targets) | {"calibration_error": error}

    def baseline(self, dataset: TargetCorpus | Cases, split: str) -> Baseline:
        if isinstance(dataset, Cases):
            return self.nearest_neighbour(dataset, split)
        held_out, targets = dataset.held_out, dataset.codec.targets
        if isinstance(targets, LabelSets):
            valid = held_out.get("valid", [])
            return baseline.of_label_sets(dataset.training, valid, held_out[split], targets)
        return baseline.of_labels(dataset.training, held_out[split])

    def calibration_note(self, codec: Any, examples: int) -> str:
        targets, chosen = codec.targets, []
        if targets.temperature:
            chosen.append(f"temperature {targets.temperature:g}")
        if isinstance(targets, LabelSets):
            chosen.append(f"threshold {targets.threshold:g}")
        how = f"chosen on {examples:,} validation examples" if examples else GUESSED
        return f"Calibration: {' and '.join(chosen)}, {how}" if chosen else ""
