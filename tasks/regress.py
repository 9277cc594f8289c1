"""Regression: an encoder reads a text, and gives a number."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from data import separate
from data.files import Document
from data.readers import labelled
from data.reading import Reading
from data.separate import Labelled
from data.settings import DataSettings
from data.vocabulary import Vocabulary
from models.settings import Architecture
from system.errors import BadInput
from tasks import baseline, measures
from tasks.config import Texts
from tasks.from_series import Cases, FromTextOrSeries
from tasks.from_text import FLAGS, TargetCodec, TargetCorpus
from tasks.measures import Measures
from tasks.predicting import Baseline
from tasks.settings import TaskSettings
from tasks.targets import Numbers, Targets

if TYPE_CHECKING:
    from models.classifier import Classifier


class Regress(FromTextOrSeries):
    name, summary = "regress", "a text and a number"
    own_flags = FLAGS
    select_by, unit, has_perplexity = "rmse", "examples", False
    data_kind, fields = "texts with numbers", ("text", "number")
    measures, minimised = ("rmse", "mae", "spearman"), ("rmse", "mae")

    def parse(self, documents: Sequence[Document], reading: Reading) -> Iterator[Texts]:
        return self.cases(documents, reading) or labelled.read_numbers(documents, reading)

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Labelled:
        return separate.read_scored(settings, known)

    def targets(self, corpus: Labelled, settings: DataSettings, known: Targets | None) -> Targets:
        return known or Numbers.of([number for _, number in corpus.training], settings.data)

    def codec(self, settings: TaskSettings, dataset: TargetCorpus) -> TargetCodec:
        if settings.noise_levels.label_smoothing:
            raise BadInput("--labelSmoothing: has no effect with --task regress; leave it out")
        return super().codec(settings, dataset)

    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Classifier:
        from models.classifier import Regressor

        return Regressor(architecture, precision, kernel)

    def compare(self, outputs: Sequence[str], references: Sequence[str]) -> Measures:
        return measures.of_numbers(list(map(float, outputs)), list(map(float, references)))

    def baseline(self, dataset: TargetCorpus | Cases, split: str) -> Baseline:
        if isinstance(dataset, Cases):
            return self.nearest_neighbour(dataset, split)
        return baseline.of_numbers(dataset.training, dataset.held_out[split])
