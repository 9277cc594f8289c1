"""Sequence tagging: entities, slots, chunks or parts of speech."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rnn7.data import schemes
from rnn7.data.batch import Batches
from rnn7.data.files import Document, quoted
from rnn7.data.holdout import RawData
from rnn7.data.readers import spans, tagged
from rnn7.data.reading import Reading
from rnn7.data.schemes import OUTSIDE, PLAIN
from rnn7.data.settings import DataSettings
from rnn7.data.splitter import Words, places
from rnn7.data.transforms import with_embedding_dropout, with_word_dropout
from rnn7.data.values import Tags
from rnn7.flags.kinds import Flag, one_of
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks import baselines, fingerprints, metrics, predicting_rules
from rnn7.tasks.auto import Budget, Plan
from rnn7.tasks.dataset import Dataset, Description, evenly_spaced
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.predicting import VECTORS, Example, ExamplePreprocessor, PredictingTask
from rnn7.tasks.preprocessor import Header
from rnn7.tasks.tag_set import TagSet
from rnn7.tasks.targets import Prediction
from rnn7.tasks.text_inputs import SentenceInputs

WHOLE_WORD_SHARE = 0.25  # Of --wordDropout, this share also drops a word's subwords.
SHOWN_LENGTH, SHOWN_AMONG = 55, 50  # Of the first sentences, one of about this length is shown.


def _tag_names(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(","))
    if len(names) < 2 or "" in names:
        raise ValueError("must name the tags 0, 1, 2 and so on, such as O,B-PER,I-PER")
    return names


TAG_NAMES = Flag(
    "tagNames",
    None,
    _tag_names,
    "The names of tags that are stored as the numbers 0, 1, 2 and so on, such as O,B-PER,I-PER "
    "(default: those in the dataset's metadata)",
)
OFFSETS = Flag(
    "offsets",
    None,
    one_of(*spans.OFFSET_UNITS),
    f"The unit in which the offsets of spans count: {', '.join(spans.OFFSET_UNITS)} "
    "(default: the one that fits the file)",
)


class Tag(PredictingTask):
    name, summary = "tag", "a label for each word"
    own_flags = (VECTORS, TAG_NAMES, OFFSETS)
    flags = ("saveData", "bidirectional")
    tokenizer = "whitespace"
    data_kind, unit = "tagged sentences", "words"
    fields, formats = ("words", "tags"), tagged.FORMATS
    metrics, select_by = ("accuracy", "f1"), "f1"

    def parse(self, documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
        return tagged.read(documents, reading)

    def metrics_for(self, preprocessor: Any) -> tuple[str, ...]:
        return ("accuracy",) if preprocessor.targets.scheme == PLAIN else self.metrics

    def input_type(self, example_input: Any) -> type[SentenceInputs]:
        return SentenceInputs

    def target_type(self, reading: Reading) -> type[TagSet]:
        return TagSet

    def read(self, settings: DataSettings, pretrained: Any) -> RawData:
        if settings.tokenizer not in (None, self.tokenizer):
            raise BadInput("--tokenizer: a tagger's words are those of its data; leave it out")
        data = super().read(settings, pretrained)
        if data.reading.tag_names and not data.reading.report.has_numbered_tags:
            raise BadInput(
                f"--tagNames: the tags of {settings.data} are not numbers; leave it out, or name "
                "a column of numbers with --columns"
            )
        if data.reading.offsets and not data.reading.report.has_offsets:
            raise BadInput(f"--offsets: {settings.data} has no spans with offsets; leave it out")
        return data

    def fit_targets(
        self,
        targets: Sequence[Tags],
        data: RawData,
        settings: DataSettings,
        pretrained: TagSet | None,
    ) -> TagSet:
        scheme = schemes.scheme_of(targets)
        if pretrained and (scheme == PLAIN) != (pretrained.scheme == PLAIN):
            raise BadInput(
                f"--initFrom: its tags are {pretrained.scheme}, and the data's {scheme}; start anew"
            )
        known_types = pretrained.types if pretrained else ()
        types = list(dict.fromkeys([*known_types, *sorted(metrics.span_types(targets, scheme))]))
        roles = data.reading.report.roles
        tag_set = TagSet(
            scheme,
            types,
            column=roles.targets[0] if roles else "",
            asked_columns=data.reading.columns or (),
            spelling=schemes.spelling_of(targets) or schemes.USUAL_SPELLING,
            tag_names=data.reading.tag_names,
            offsets=data.reading.offsets,
        )
        if tag_set.size < 2:
            raise BadInput(f"{settings.data}: every tag is {tag_set.tags[0]}; check --columns")
        return tag_set

    def describe(
        self, preprocessor: Any, data: RawData, splits: dict[str, Any], pretrained: Any
    ) -> Description:
        def of_usual_length(examples: Sequence[Example]) -> Example:
            return min(
                examples[:SHOWN_AMONG], key=lambda example: abs(len(example[0]) - SHOWN_LENGTH)
            )

        description = super().describe(preprocessor, data, splits, pretrained)
        train = data.examples["train"]
        tagged_examples = [example for example in train if set(example[1]) != {OUTSIDE}] or train
        words, tags = of_usual_length(tagged_examples)
        return description._replace(
            notes=[*description.notes, f"Such as: {self.caption(words, str(tags))}"],
            preview=[
                self.caption(words, str(tags)) for words, tags in evenly_spaced(tagged_examples)
            ],
            facts=description.facts | {"scheme": preprocessor.targets.scheme},
            samples=[of_usual_length(data.examples.get("valid", train))],
        )

    def fingerprint(self, preprocessor: Any, data: RawData, splits: dict[str, Any]) -> str:
        arrays = preprocessor.arrays().values()
        header = replace(preprocessor, roles=None).to_header()  # Older runs have no roles.
        return fingerprints.of_tagged(header, arrays, data.examples)

    def auto(self, dataset: Dataset[Any], budget: Budget) -> Plan:
        return predicting_rules.tagger_plan(dataset, budget)

    def augment(self, batches: Batches, settings: DataSettings) -> Batches:
        if not settings.word_dropout:
            return batches
        batches = with_word_dropout(batches, WHOLE_WORD_SHARE * settings.word_dropout)
        return with_embedding_dropout(batches, settings.word_dropout)

    def load_preprocessor(self, header: Header) -> ExamplePreprocessor:
        return ExamplePreprocessor(SentenceInputs.from_header(header), TagSet.from_header(header))

    def baselines(self, dataset: Dataset[Any], split: str) -> dict[str, Evaluation]:
        return baselines.most_frequent_tag(dataset, split)

    def parse_example(self, preprocessor: Any, words: Any, tags: Any) -> Example:
        """Each may be a list, or a text in which spaces alone divide the items."""
        if isinstance(words, str):
            words = Words.of(words.split())
        if isinstance(tags, list | tuple):
            tags = " ".join(map(str, tags))
        if preprocessor.targets.tag_names and isinstance(tags, str):
            names = preprocessor.targets.tag_names
            tags = " ".join(tagged.named_tags(tags.split(), names, quoted(tags)))
        return super().parse_example(preprocessor, words, tags)

    def read_examples(
        self, preprocessor: Any, documents: list[Document], reading: Reading
    ) -> Iterator[Example]:
        """Reads the columns that the model learnt from, unless others are named."""
        reading.columns = reading.columns or tuple(preprocessor.targets.asked_columns) or None
        reading.tag_names = preprocessor.targets.tag_names
        reading.offsets = preprocessor.targets.offsets
        examples = list(super().read_examples(preprocessor, documents, reading))
        for note in preprocessor.targets.unseen_notes("test", [tags for _, tags in examples]):
            console.note(note)
        return iter(examples)

    def annotate(self, preprocessor: Any, value: str, prediction: Prediction) -> Prediction:
        """Adds the words, and the spans with their places in the text."""
        words, tags = preprocessor.inputs.splitter.split(value), prediction.value
        offsets = places(words, value)
        entities = []
        for first, last, label in metrics.spans_in(tags, preprocessor.targets.scheme):
            start, end = offsets[first][0], offsets[last - 1][1]
            entities.append({"text": value[start:end], "label": label, "start": start, "end": end})
        return prediction._replace(record={"words": words, "tags": tags, "spans": entities})

    def caption(self, prompt: str, output: str) -> str:
        pairs = zip(prompt.split(" "), output.split(), strict=False)
        return " ".join(word if tag == OUTSIDE else f"{word}/{tag}" for word, tag in pairs)
