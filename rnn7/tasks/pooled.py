"""Classification and regression: one target for a whole text, series or clip of sound."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rnn7.data import labels
from rnn7.data.clips import Clip
from rnn7.data.files import Document
from rnn7.data.holdout import RawData, stratified_split
from rnn7.data.readers import labelled, sound
from rnn7.data.readers.inputs import Row
from rnn7.data.readers.labelled_columns import LABEL, SCORE
from rnn7.data.reading import Reading
from rnn7.data.records import formats
from rnn7.data.records.choice import Field
from rnn7.data.roles import Roles
from rnn7.data.series import samples
from rnn7.data.series.series import Series
from rnn7.data.settings import DataSettings
from rnn7.data.subwords import SHORTEST
from rnn7.data.supervised import Examples
from rnn7.flags.kinds import NOT_NEGATIVE, Flag, Values, boolean, integer
from rnn7.system.errors import BadInput
from rnn7.tasks import baselines, fingerprints, predicting_rules, sound_baseline, sound_rules
from rnn7.tasks.auto import Budget, Choices, Plan
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.inputs import Inputs
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.predicting import VECTORS, Example, ExamplePreprocessor, PredictingTask
from rnn7.tasks.preprocessor import Header
from rnn7.tasks.series_inputs import SeriesInputs
from rnn7.tasks.settings import TaskSettings
from rnn7.tasks.sound_inputs import SoundInputs
from rnn7.tasks.targets import Classes, Labels, LabelSets, Numbers, Targets, guessed_temperature
from rnn7.tasks.text_inputs import TextInputs

FLAGS = (
    Flag(
        "charNgrams",
        0,
        integer(0, 16),
        f"Also read a word by its shape and its character n-grams, of {SHORTEST} to N characters; "
        "0 is off",
        fixed=True,
    ),
    Flag("wordPairs", False, None, "Also read each word with the one before it", fixed=True),
    VECTORS,
    Flag("bagOfWords", False, None, "Also predict from the sum of the embeddings", fixed=True),
    Flag(
        "adversarial",
        0,
        NOT_NEGATIVE,
        "Adversarial training: move the embeddings up their gradient, by this share of their norm",
    ),
)


class PooledTask(PredictingTask):
    flags: tuple[str, ...] = ("saveData", "maxLength", "bidirectional")
    tokenizer: str = "word"
    max_length, formats = 400, labelled.FORMATS
    takes_sound, unit = True, "examples"
    min_valid_examples = 30
    target_field: Field  # It finds a table's column of targets.

    def parse_texts(self, documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
        return labelled.read(documents, reading)

    def parse(self, documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
        if sound.has_clips(documents, reading):
            return sound.read(documents, reading, self.target_field, self.parse_texts)
        if samples.has_series(documents, reading):
            return samples.read(documents, reading)
        return self.parse_texts(documents, reading)

    def input_type(self, example_input: Any) -> type[SoundInputs | SeriesInputs | TextInputs]:
        if isinstance(example_input, Clip):
            return SoundInputs
        return SeriesInputs if isinstance(example_input, Series) else TextInputs

    def read(self, settings: DataSettings, pretrained: ExamplePreprocessor | None) -> RawData:
        data = super().read(settings, pretrained)
        input_type = self.input_type(data.examples["train"][0][0])
        if pretrained and not isinstance(pretrained.inputs, input_type):
            raise BadInput(f"--initFrom: that model reads no {input_type.noun}")
        if input_type is not TextInputs:
            self._refuse_text_flags(settings, input_type)
        return data

    def fit(
        self, data: RawData, settings: DataSettings, pretrained: ExamplePreprocessor | None
    ) -> tuple[ExamplePreprocessor, Examples]:
        preprocessor, train = super().fit(data, settings, pretrained)
        if isinstance(preprocessor.inputs, SoundInputs):
            train = sound_rules.augmented(train, preprocessor.targets, data.notes)
        return preprocessor, train

    def saved_fields(self, data: RawData) -> Sequence[str]:
        first_input = data.examples["train"][0][0]
        if isinstance(first_input, Clip):
            raise BadInput("--saveData: writes texts and series, and not sound; leave it out")
        return ("series", self.fields[1]) if isinstance(first_input, Series) else self.fields

    def fingerprint(self, preprocessor: Any, data: RawData, splits: dict[str, Any]) -> str:
        if _reads_sound(preprocessor):  # A clip counts by its bytes, wherever its file is.
            return fingerprints.of_examples(
                {
                    name: [(clip.digest, target) for clip, target in split]
                    for name, split in data.examples.items()
                }
            )
        if _reads_series(preprocessor):
            return super().fingerprint(preprocessor, data, splits)
        lexicon, targets = preprocessor.inputs.lexicon, preprocessor.targets
        return fingerprints.of_texts(lexicon, targets.labels, data.examples, splits)

    def auto_reading(self, given: Values) -> Choices:
        return predicting_rules.text_reading(given.get("tokenizer", self.tokenizer))

    def auto(self, dataset: Dataset[Any], budget: Budget) -> Plan:
        if _reads_sound(dataset.preprocessor):
            plan = sound_rules.plan(dataset)
        elif _reads_series(dataset.preprocessor):
            plan = predicting_rules.series_plan(dataset, budget)
        else:
            return predicting_rules.text_plan(dataset, budget)
        without_words = dict.fromkeys(self.auto_reading({}), False)
        return plan._replace(flags={**without_words, **plan.flags})

    def configure(self, dataset: Dataset[Any], settings: TaskSettings) -> ExamplePreprocessor:
        if _reads_sound(dataset.preprocessor):
            sound_rules.check_model(settings)
        inputs = dataset.preprocessor.inputs
        if _reads_series(dataset.preprocessor) and settings.architecture.bidirectional:
            inputs = replace(inputs, is_reversed=True)  # Such layers need their padding first.
        bag_of_words = settings.data.options["bagOfWords"]
        return replace(dataset.preprocessor, inputs=inputs, bag_of_words=bag_of_words)

    def load_preprocessor(self, header: Header) -> ExamplePreprocessor:
        input_type: type[SoundInputs | SeriesInputs | TextInputs] = TextInputs
        if "front_end" in header:
            input_type = SoundInputs
        elif "means" in header:
            input_type = SeriesInputs
        targets: Targets
        if "mean" in header:
            targets = Numbers(header["mean"], header["deviation"])
        elif "threshold" in header:
            rule = header["threshold"], header["at_least_one"]
            targets = LabelSets(header["labels"], header.get("temperature"), *rule)
        else:
            targets = Classes(header["labels"], header.get("temperature"))
        bag_of_words = header.get("bag_of_words", False)
        roles = Roles.from_header(header["roles"]) if "roles" in header else None
        return ExamplePreprocessor(input_type.from_header(header), targets, bag_of_words, roles)

    def target_counts(self, dataset: Dataset[Any]) -> np.ndarray | None:
        return None if _reads_series(dataset.preprocessor) else super().target_counts(dataset)

    def baselines(self, dataset: Dataset[Any], split: str) -> dict[str, Evaluation]:
        if _reads_sound(dataset.preprocessor):
            return sound_baseline.evaluate(dataset, split)
        if _reads_series(dataset.preprocessor):
            return baselines.nearest_neighbour(dataset, split)
        return baselines.linear_model(dataset, split)

    def read_examples(
        self, preprocessor: ExamplePreprocessor, documents: list[Document], reading: Reading
    ) -> Iterator[Example]:
        reading.multi_label |= isinstance(preprocessor.targets, LabelSets)
        _follow_training(preprocessor, reading)
        if _reads_sound(preprocessor):
            clips = sound.read(documents, reading, self.target_field, self.parse_texts)
            return ((clip, preprocessor.targets.parse(target)) for clip, target in clips)
        return super().read_examples(preprocessor, documents, reading)

    def read_rows(
        self, preprocessor: ExamplePreprocessor, document: Document, reading: Reading
    ) -> Iterator[Row]:
        _follow_training(preprocessor, reading)
        if _reads_sound(preprocessor):
            return sound.read_rows(document, reading)
        if not (
            _reads_series(preprocessor)
            and samples.has_series([document], reading, needs_target=False)
        ):
            return super().read_rows(preprocessor, document, reading)
        is_json = formats.evident_format(document, reading) == "json"
        rows: Iterator[Any] = samples.read_samples(document, reading, needs_target=False)
        return (Row(row.record, "" if row.series.is_empty else row.series, is_json) for row in rows)

    def _refuse_text_flags(self, settings: DataSettings, input_type: type[Inputs]) -> None:
        """--recipe auto sets some before it has seen the data, and those are let through."""
        values = {
            "charNgrams": settings.options["charNgrams"],
            "vectors": settings.options["vectors"],
            "tokenizer": settings.tokenizer not in (None, self.tokenizer),
            "wordDropout": settings.word_dropout,
            "maxVocabSize": settings.max_vocab_size,
            "maxLength": input_type is SoundInputs and settings.max_length != self.max_length,
            "multiLabel": input_type is SeriesInputs and settings.multi_label,
        }
        from_auto = predicting_rules.text_reading(self.tokenizer)
        for name, value in values.items():
            if value and value != from_auto.get(name):
                raise BadInput(
                    f"--{name}: is for texts, and {settings.data} holds {input_type.noun}; "
                    "leave it out"
                )


def _follow_training(preprocessor: ExamplePreprocessor, reading: Reading) -> None:
    """Makes the readers take a model's training data for the first file, which others follow."""
    roles = preprocessor.roles or Roles(inputs=(), targets=())
    classes = tuple(preprocessor.targets.labels)
    reading.report.roles = replace(roles, classes=classes)
    reading.report.class_folders.update(classes)


def _reads_series(preprocessor: ExamplePreprocessor) -> bool:
    return isinstance(preprocessor.inputs, SeriesInputs)


def _reads_sound(preprocessor: ExamplePreprocessor) -> bool:
    return isinstance(preprocessor.inputs, SoundInputs)


class Classify(PooledTask):
    name, summary, page = "classify", "a text and its label", "labels"
    own_flags = (*FLAGS, boolean("calibrate", "Fit the probabilities to the validation data"))
    flags = (*PooledTask.flags, "multiLabel")
    data_kind, corpora = "labelled texts", ("banking77",)
    fields, target_field = ("text", "label"), LABEL
    metrics, select_by = ("accuracy", "macro_f1"), "accuracy"
    hold_out = staticmethod(stratified_split)

    def target_type(self, reading: Reading) -> type[Labels]:
        return LabelSets if reading.report.several_labels else Classes

    def fit_targets(
        self,
        targets: Sequence[Any],
        data: RawData,
        settings: DataSettings,
        pretrained: Labels | None,
    ) -> Labels:
        data.notes.extend(labels.check([("", str(target)) for target in targets], settings))
        target_type = self.target_type(data.reading)
        if pretrained and not isinstance(pretrained, target_type):
            has = "one label" if target_type is LabelSets else "several labels"
            raise BadInput(f"--initFrom: that model gives an example {has}, unlike this data")
        known_labels = pretrained.labels if pretrained else ()
        names = list(dict.fromkeys([*known_labels, *sorted(target_type.labels_in(targets))]))
        if target_type is LabelSets:
            return LabelSets(names, at_least_one=all(targets))
        return Classes(names)

    def configure(self, dataset: Dataset[Any], settings: TaskSettings) -> ExamplePreprocessor:
        preprocessor = super().configure(dataset, settings)
        if not settings.data.options["calibrate"]:
            return preprocessor
        temperature = guessed_temperature(settings.regularization.label_smoothing)
        targets = replace(dataset.preprocessor.targets, temperature=temperature)
        return replace(preprocessor, targets=targets)


class Regress(PooledTask):
    name, summary = "regress", "a text and a number"
    own_flags = FLAGS
    data_kind = "texts with numbers"
    fields, target_field = ("text", "number"), SCORE
    metrics, lower_is_better, select_by = ("rmse", "mae", "spearman"), ("rmse", "mae"), "rmse"

    def parse_texts(self, documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
        return labelled.read_numbers(documents, reading)

    def target_type(self, reading: Reading) -> type[Numbers]:
        return Numbers

    def fit_targets(
        self,
        targets: Sequence[Any],
        data: RawData,
        settings: DataSettings,
        pretrained: Numbers | None,
    ) -> Numbers:
        if pretrained:
            return pretrained
        numbers = np.array(targets, float)
        if numbers.min() == numbers.max():
            raise BadInput(f"{settings.data}: every number is {targets[0]!s}; check --columns")
        return Numbers(float(numbers.mean()), float(numbers.std()))

    def configure(self, dataset: Dataset[Any], settings: TaskSettings) -> ExamplePreprocessor:
        if settings.regularization.label_smoothing:
            raise BadInput("--labelSmoothing: has no effect with --task regress; leave it out")
        return super().configure(dataset, settings)
