"""Lets the tasks that predict from a whole text predict from a series of numbers instead."""

from __future__ import annotations

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rnn7.data import holdout, labels
from rnn7.data.arrays import Arrays
from rnn7.data.batch import Batch, Field, Fields
from rnn7.data.files import Document
from rnn7.data.pairs import power_of_two
from rnn7.data.reading import Reading
from rnn7.data.series import cases
from rnn7.data.settings import DataSettings
from rnn7.data.sources import find_sources
from rnn7.data.tokenizers import Words
from rnn7.data.vocabulary import Vocabulary
from rnn7.flags.kinds import Given
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks import from_text_rules
from rnn7.tasks.auto import Budget, Plan, cost
from rnn7.tasks.config import Header, ModelConfig, Texts
from rnn7.tasks.from_text import FromText, TargetCodec
from rnn7.tasks.predicting import SHOWN, Baseline, Encoded
from rnn7.tasks.targets import Classes, Numbers, Targets, saved_targets

if TYPE_CHECKING:
    from rnn7.models.weights import Params

MOST_SEGMENTS = 64  # of a usual series; a longer one is read several steps at once
LARGEST_VALUE, NEIGHBOUR_STEPS = 20, 64


@dataclass(frozen=True)
class CaseCodec(TargetCodec):
    """Each channel is standardised by the training data, for a case's own level may be its sign."""

    means: Sequence[float] = ()
    deviations: Sequence[float] = ()
    segment: int = 1

    batch_fields: ClassVar[Fields] = {
        "series": Field(np.float32, axis=-2, padding=0),  # [S, B, F], reversed as a text is
        "steps": Field(bool, padding=False),  # [S, B]
        **{name: TargetCodec.batch_fields[name] for name in ("targets", "values")},
    }

    @property
    def sizes(self) -> tuple[int, int]:
        return 2 * self.segment * len(self.means), self.targets.size

    def to_header(self) -> Header:
        own = {
            "means": list(self.means),
            "deviations": list(self.deviations),
            "segment": self.segment,
        }
        return own | {"bag_of_words": self.bag_of_words} | self.targets.to_header()

    def flags(self) -> Given:
        return {"bagOfWords": self.bag_of_words}

    def length(self, text: str) -> int:
        return len(self.standardised(text))

    def note(self, text: str) -> str:
        return ""

    def folded(self, params: Params) -> Params:
        return params

    def graph_inputs(self, batch: Batch) -> Batch:
        series = np.where(batch["steps"][..., None], batch["series"], np.nan)
        return {"series": series[::-1].swapaxes(0, 1)}

    def standardised(self, text: str) -> np.ndarray:
        values = cases.values_of(text, len(self.means)) if text else np.zeros((1, len(self.means)))
        return ((values - self.means) / self.deviations).clip(-LARGEST_VALUE, LARGEST_VALUE)

    def encode_inputs(self, inputs: Sequence[str], exact: bool = False) -> Batch:
        """A step has its values, with 0 at a gap, and a 1 for each gap."""
        series = []
        for values in map(self.standardised, inputs):
            values = np.pad(
                values, ((0, -len(values) % self.segment), (0, 0)), constant_values=np.nan
            )
            series.append(
                np.hstack([np.nan_to_num(values), np.isnan(values)]).reshape(-1, self.sizes[0])
            )
        lengths = np.array(list(map(len, series)))
        steps = lengths.max() if exact else power_of_two(int(lengths.max()))
        grid = np.zeros((steps, len(series), self.sizes[0]), np.float32)
        for column, values in enumerate(series):
            grid[: len(values), column] = values
        return {"series": grid[::-1].copy(), "steps": np.arange(steps)[::-1, None] < lengths}


@dataclass(frozen=True)
class Cases(Encoded):
    training: Sequence[Texts] = ()


class FromTextOrSeries(FromText):
    def cases(self, documents: Sequence[Document], reading: Reading) -> Iterator[Texts] | None:
        return cases.read(documents, reading) if cases.holds(documents, reading) else None

    def dataset(self, settings: DataSettings, known: Any) -> Any:
        are_series = cases.holds(find_sources(settings).train, settings.reading())
        if known and are_series != isinstance(known, CaseCodec):
            raise BadInput(f"--initFrom: that model reads no {'series' if are_series else 'texts'}")
        return self._cases(settings, known) if are_series else super().dataset(settings, known)

    def auto(self, dataset: Any, budget: Budget) -> Plan:
        """docs/forecasting.md says these rules in words."""
        if not isinstance(dataset, Cases):
            return super().auto(dataset, budget)
        examples, units = len(dataset.train), budget.get("hiddenSize", 128)
        size = budget.get("batchSize", 16 if examples < 1000 else 64)
        steps = math.ceil(examples / size)
        flags: dict[str, str | float | bool] = {
            "bidirectional": True,
            "hiddenSize": units,
            "embeddingSize": max(units // 2, 1),
            "dropout": 0.2,
            "adversarial": 0.1,
            "labelSmoothing": 0.1 if dataset.codec.labels else 0,
            "calibrate": True,
            "batchSize": size,
            "learningRate": 0.005,
            "maxEpoch": min(max(math.ceil(600 / steps), 15), 60),
            "selectBy": "loss",
        }
        positions = examples * len(dataset.train.whole["steps"])
        return Plan(flags, cost(4 * budget.layer_weights(units // 2, units // 2), positions, steps))

    def saved_codec(self, header: Header) -> TargetCodec:
        if "means" not in header:
            return super().saved_codec(header)
        own = {name: header[name] for name in ("means", "deviations", "segment", "bag_of_words")}
        return _codec(saved_targets(header), **own)

    def shapes(self, config: ModelConfig[TargetCodec]) -> Params:
        if not isinstance(codec := config.codec, CaseCodec):
            return super().shapes(config)
        network = self.network(config.architecture)
        return network.shapes(*codec.sizes, {"series": codec.sizes[0]}, codec.bag_of_words)

    def warnings(self, codec: Any, dataset: Any, answer: Any) -> Iterator[str]:
        return iter(()) if isinstance(dataset, Cases) else super().warnings(codec, dataset, answer)

    def nearest_neighbour(self, dataset: Cases, split: str) -> Baseline:
        """With every series stretched to one length."""
        codec = dataset.codec
        assert isinstance(codec, CaseCodec)

        def stretched(text: str) -> np.ndarray:
            values = np.nan_to_num(codec.standardised(text))
            places = np.linspace(0, len(values) - 1, NEIGHBOUR_STEPS)
            return np.ravel([np.interp(places, range(len(values)), each) for each in values.T])

        known = np.array([stretched(text) for text, _ in dataset.training], np.float32)
        texts, targets = zip(*dataset.held_out[split], strict=True)
        norms = (known**2).sum(axis=1) / 2
        found = [dataset.training[int(np.argmax(known @ stretched(it) - norms))][1] for it in texts]
        return Baseline("the nearest neighbour", self.compare(found, targets), self.select_by)

    def _cases(self, settings: DataSettings, known: CaseCodec | None) -> Cases:
        _refuse_flags_of_text(settings, self.tokenizer)
        has_classes = self.fields[-1] == "label"
        splits, notes, _ = holdout.read_splits(
            settings, cases.read, ("series", self.fields[-1]), has_classes
        )
        train, answers = splits["train"], [target for _, target in splits["train"]]
        series = [cases.values_of(text, train[0][0].count(":") + 1) for text, _ in train]
        if has_classes:
            notes += labels.check(train, settings)
            names = dict.fromkeys([*(known.labels if known else ()), *sorted(answers)])
            targets: Targets = Classes(list(names))
            notes.append(
                f"Classes: {listed(f'{it} ({n:,})' for it, n in Counter(answers).most_common())}"
            )
        else:
            targets = known.targets if known else _numbers(answers, settings.data)
        values, lengths = np.concatenate(series), list(map(len, series))
        seen = np.ma.masked_invalid(values)
        codec = (
            replace(known, given_targets=targets)
            if known
            else _codec(
                targets,
                means=seen.mean(axis=0).filled(0).tolist(),
                deviations=[each or 1.0 for each in seen.std(axis=0).filled(0).tolist()],
                segment=math.ceil(np.median(lengths) / MOST_SEGMENTS),
            )
        )
        arrays = {name: _arrays(examples, codec) for name, examples in splits.items()}
        notes += [
            f"Series: {values.shape[1]} channels of {min(lengths):,} to {max(lengths):,} steps, "
            f"with {np.isnan(values).sum():,} gaps",
            "Examples: " + ", ".join(f"{len(it):,} {name}" for name, it in splits.items()),
        ]
        return Cases(
            codec,
            arrays["train"],
            arrays.get("valid"),
            arrays.get("test"),
            hashlib.sha256(json.dumps(splits).encode()).hexdigest(),
            notes,
            [f"{text:.60}  ->  {target}" for text, target in train[:: -(-len(train) // SHOWN)]],
            splits.get("valid", train)[0][0],
            {name: examples for name, examples in splits.items() if name != "train"},
            train,
        )


def _codec(targets: Targets, **own: Any) -> CaseCodec:
    return CaseCodec(Vocabulary(Words()), 0, given_targets=targets, **own)


def _numbers(answers: Sequence[str], path: str) -> Numbers:
    try:
        return Numbers.of(answers, path)
    except ValueError as error:
        raise BadInput(
            f"{path}: its targets are no numbers ({error}); use --task classify"
        ) from None


def _arrays(examples: Sequence[Texts], codec: CaseCodec) -> Arrays:
    texts, targets = zip(*examples, strict=True)
    return Arrays(
        codec.encode_inputs(texts, exact=True) | codec.encode_targets(targets), codec.batch_fields
    )


def _refuse_flags_of_text(settings: DataSettings, tokenizer: str) -> None:
    """--recipe auto gives its own before the data is seen, and those are passed over."""
    of_auto = from_text_rules.reading(tokenizer)
    given = {name: settings.options.get(name) for name in ("charNgrams", "vectors")}
    given |= {"tokenizer": settings.tokenizer != tokenizer, "wordDropout": settings.word_dropout}
    given |= {"maxVocabSize": settings.max_vocab_size, "multiLabel": settings.multi_label}
    if name := next((it for it, value in given.items() if value and value != of_auto.get(it)), ""):
        raise BadInput(f"--{name}: is for texts, and {settings.data} holds series; leave it out")
