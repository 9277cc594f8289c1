"""A tagger's targets: a tag for each word, in whatever scheme its training data has."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rnn7.data import schemes
from rnn7.data.files import quoted
from rnn7.data.schemes import PLAIN
from rnn7.data.sequences import Sequences
from rnn7.data.supervised import EncodedTargets
from rnn7.data.values import Tags
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks import metrics
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.preprocessor import Header
from rnn7.tasks.targets import Outputs, Prediction, Targets

OUTSIDE_PENALTIES = 0, 0.5, 1, 1.5, 2, 3
MIN_F1_GAIN = 0.005  # A higher penalty is taken only if it gains this much.
LISTED_TAGS = 50


@dataclass(frozen=True)
class TagSet(Targets):
    """Each word has a tag. Whatever the user's scheme for spans is, the network learns BIOES."""

    scheme: str
    types: Sequence[str]  # The types of span or, if there are no spans, the tags themselves.
    column: str  # The column that the tags came from.
    asked_columns: Sequence[str]  # What --columns named in training.
    outside_penalty: float = 0  # It lowers the log-probability of O, if the network misses spans.
    spelling: str = schemes.USUAL_SPELLING  # Predicted tags are written as the training tags were.
    tag_names: Sequence[str] | None = None  # The value of --tagNames in training.
    offsets: str | None = None  # The value of --offsets in training.

    objective, mistake_metric = "softmax", "probability"
    per_step = has_perplexity = True
    blank = Prediction([], "", {"words": [], "tags": [], "spans": []})

    @classmethod
    def from_header(cls, header: Header) -> Self:
        keys = "scheme", "types", "column", "asked", "outside_penalty"
        optional = {
            key: header[key] for key in ("spelling", "tag_names", "offsets") if key in header
        }
        return cls(*(header[key] for key in keys), **optional)

    def to_header(self) -> Header:
        return {
            "scheme": self.scheme,
            "types": list(self.types),
            "tags": self.tags,
            "column": self.column,
            "asked": list(self.asked_columns),
            "outside_penalty": self.outside_penalty,
            "spelling": self.spelling,
            "tag_names": self.tag_names and list(self.tag_names),
            "offsets": self.offsets,
        }

    @property
    def main_metric(self) -> str:
        return "accuracy" if self.scheme == PLAIN else "f1"

    @cached_property
    def tags(self) -> list[str]:
        """The network's outputs."""
        return list(self.types) if self.scheme == PLAIN else schemes.bioes_tags(self.types)

    @property
    def size(self) -> int:
        return len(self.tags)

    @staticmethod
    def parse(text: str) -> Tags:
        return Tags(text.split())

    def encode(self, targets: Sequence[Tags]) -> EncodedTargets:
        return EncodedTargets(Sequences.of([self._ids_of(tags) for tags in targets]), per_step=True)

    def counts(self, targets: Sequence[Tags]) -> np.ndarray:
        return np.bincount(self.encode(targets).sequences.ids, minlength=self.size)

    def describe(self, splits: Mapping[str, Sequence[Tags]]) -> list[str]:
        counts = metrics.span_types(splits["train"], self.scheme).most_common()
        heading = "Tags" if self.scheme == PLAIN else f"Scheme: {self.scheme}. Spans"
        notes = [
            f"{heading}: {listed((f'{name} ({count:,})' for name, count in counts), LISTED_TAGS)}"
        ]
        for name, targets in splits.items():
            notes += self.unseen_notes(name, targets)
        misspelt = [name for name in self.types if re.fullmatch(r"B[-_].+|.+[-_]B", name)]
        if misspelt and self.scheme in (PLAIN, schemes.BARE):
            notes.append(
                f"Note: {misspelt[0]} begins no span here; for spans, write all tags as B-PER, "
                "I-PER and O"
            )
        return notes

    def unseen_notes(self, split: str, targets: Sequence[Tags]) -> list[str]:
        used = set(metrics.span_types(targets, self.scheme))
        unseen = sorted(used.difference(self.types))
        if unseen and len(unseen) == len(used):
            raise BadInput(
                f"training has none of the {split} data's tags, {listed(unseen)}; spell them "
                "alike, or check --columns"
            )
        return [f"Note: training never has the {split} data's {listed(unseen)}"] if unseen else []

    def decode(self, output: np.ndarray, count: int = 1) -> list[Prediction]:
        if self.outside_penalty:
            output = output.astype(float)
            output[:, self.tags.index(schemes.OUTSIDE)] -= self.outside_penalty
        best = output.argmax(axis=1) if self.scheme == PLAIN else schemes.viterbi(output)
        tags = [self.tags[index] for index in best.tolist()]
        if self.scheme != PLAIN:
            spans = schemes.spans_of(tags, "BIOES")
            tags = schemes.tags_of(spans, len(tags), self.scheme, self.spelling)
        return [Prediction(tags, " ".join(tags), {"tags": tags})]

    def loss(self, output: np.ndarray, target: Tags) -> tuple[float, int]:
        ids = np.array(self._ids_of(target), int)
        if len(ids) != len(output):
            raise BadInput(
                f"{quoted(str(target))}: {len(ids)} tags for {len(output)} words; give one a word"
            )
        log_probs = output[np.arange(len(ids)), ids][ids >= 0]
        return -float(log_probs.sum()), len(log_probs)

    def metrics_of(self, predicted: Sequence[Any], targets: Sequence[Any]) -> Metrics:
        return metrics.of_tags(predicted, targets, self.scheme)

    def mistake(self, output: np.ndarray, target: Tags) -> float | None:
        """Returns the probability of the surest wrong tag. Tags for the same spans are right."""
        predicted = self.decode(output)[0].value
        if metrics.spans_in(predicted, self.scheme) == metrics.spans_in(target, self.scheme):
            return None
        log_probs = output[np.arange(len(output)), self._ids_of(predicted)]
        return float(np.exp(log_probs[np.not_equal(predicted, target)].max()))

    def calibrated(self, raw: Outputs, targets: Sequence[Tags]) -> Self:
        """Raises the penalty on O for as long as that raises the F1."""
        if self.scheme == PLAIN:
            return self
        outputs, best, best_f1 = self.postprocess(raw), self, -1.0
        for penalty in OUTSIDE_PENALTIES:
            candidate = replace(self, outside_penalty=penalty)
            f1 = candidate.metrics(outputs, targets)["f1"]
            if f1 < best_f1 + MIN_F1_GAIN:
                break
            best, best_f1 = candidate, f1
        return best

    def calibration(self) -> list[str]:
        return [f"a penalty of {self.outside_penalty:g} on O"] if self.outside_penalty else []

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {tag: number for number, tag in enumerate(self.tags)}

    def _ids_of(self, tags: Sequence[str]) -> list[int]:
        """Gives -1 for a tag that the model lacks."""
        if self.scheme != PLAIN:
            tags = schemes.tags_of(schemes.spans_of(tags, self.scheme), len(tags), "BIOES")
        return [self._ids.get(tag, -1) for tag in tags]
