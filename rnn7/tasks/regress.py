"""Regression: an encoder reads a text, and gives a number."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rnn7.data import separate
from rnn7.data.files import Document
from rnn7.data.readers import labelled
from rnn7.data.reading import Reading
from rnn7.data.separate import Labelled
from rnn7.data.settings import DataSettings
from rnn7.data.vocabulary import Vocabulary
from rnn7.models.settings import Architecture
from rnn7.system.errors import BadInput
from rnn7.tasks import baseline, metrics
from rnn7.tasks.config import Texts
from rnn7.tasks.from_series import Cases, FromTextOrSeries
from rnn7.tasks.from_text import FLAGS, TargetCodec, TargetCorpus
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.predicting import Baseline
from rnn7.tasks.settings import TaskSettings
from rnn7.tasks.targets import Numbers, Targets

if TYPE_CHECKING:
    from rnn7.models.classifier import Classifier


class Regress(FromTextOrSeries):
    name, summary = "regress", "a text and a number"
    own_flags = FLAGS
    select_by, unit, has_perplexity = "rmse", "examples", False
    data_kind, fields = "texts with numbers", ("text", "number")
    metrics, lower_is_better = ("rmse", "mae", "spearman"), ("rmse", "mae")

    def parse(self, documents: Sequence[Document], reading: Reading) -> Iterator[Texts]:
        return self.cases(documents, reading) or labelled.read_numbers(documents, reading)

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Labelled:
        return separate.read_scored(settings, known)

    def targets(self, corpus: Labelled, settings: DataSettings, known: Targets | None) -> Targets:
        return known or Numbers.of([number for _, number in corpus.training], settings.data)

    def codec(self, settings: TaskSettings, dataset: TargetCorpus) -> TargetCodec:
        if settings.regularization.label_smoothing:
            raise BadInput("--labelSmoothing: has no effect with --task regress; leave it out")
        return super().codec(settings, dataset)

    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Classifier:
        from rnn7.models.classifier import Regressor

        return Regressor(architecture, precision, kernel)

    def compare(self, outputs: Sequence[str], references: Sequence[str]) -> Metrics:
        return metrics.of_numbers(list(map(float, outputs)), list(map(float, references)))

    def baseline(self, dataset: TargetCorpus | Cases, split: str) -> Baseline:
        if isinstance(dataset, Cases):
            return self.nearest_neighbour(dataset, split)
        return baseline.of_numbers(dataset.training, dataset.held_out[split])
