"""How a signal model turns the readings of a row into the features that its network reads.

A missing reading repeats the one before it, which is what a slower sensor means. The features are
then the standardised numbers, a one-hot vector for each text, and a mask for each input that had
missing values in training.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.series.recordings import Recordings, is_missing, is_text
from rnn7.models.c_header import CHeader, Function, identifier, string_literal
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks.inputs import MAX_Z_SCORE, SELF_TEST_STEPS

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

MAX_CATEGORIES = 64
ROWS_AT_ONCE = 2**16
MAX_ROUNDING = 0.02  # float32 may blur an input by this share of its standard deviation.


@dataclass(frozen=True)
class InputColumn:
    """As a reading, a text is its index in `categories`. One that is not there is missing."""

    name: str
    has_mask: bool
    mean: float = 0.0
    deviation: float = 0.0  # With 0, it is a text or was constant, and gives no number.
    categories: Sequence[str] = field(default_factory=list)

    @classmethod
    def fit(cls, name: str, column: np.ndarray) -> Self:
        present = column[~is_missing(column)]
        has_mask = 0 < len(present) < len(column)
        if not is_text(column):
            if not len(present) or present.min() == present.max():
                return cls(name, has_mask)
            return cls(name, has_mask, float(present.mean()), float(present.std()))
        categories = sorted(set(present))
        if len(categories) > MAX_CATEGORIES:
            raise BadInput(
                f"the input {name!r} has {len(categories):,} different texts, such as "
                f"{listed(categories, 3)}, and may have {MAX_CATEGORIES}; leave it out of --columns"
            )
        return cls(name, has_mask, categories=categories)

    @property
    def is_constant(self) -> bool:
        return not (self.has_mask or self.deviation or len(self.categories) > 1)

    @property
    def fits_float32(self) -> bool:
        """If so it is read in float32, as an export reads it. A timestamp would lose too much."""
        rounding = abs(self.mean) * np.finfo(np.float32).eps.item()
        return rounding <= MAX_ROUNDING * self.deviation

    def rounded(self, numbers: Any) -> Any:
        return np.float32(numbers).astype(float) if self.fits_float32 else numbers

    def readings(self, cells: np.ndarray) -> np.ndarray:
        if not is_text(cells):
            return self.rounded(cells)
        return np.array([self._indices.get(text, np.nan) for text in cells], float)

    def note(self, cells: np.ndarray) -> str:
        """Says if some cells are unlike any in training, and is otherwise empty."""
        if is_text(cells):
            if new := sorted(set(cells) - {"", *self.categories}):
                return f"{self.name!r} never was {listed(new)} in training, so that is missing"
            return ""
        if self.deviation and (abs(cells - self.mean) > MAX_Z_SCORE * self.deviation).any():
            extreme = cells[np.nanargmax(abs(cells - self.mean))]
            return (
                f"{self.name!r} reaches {extreme:g}, and was about {self.mean:.4g} in training; "
                "check its unit"
            )
        return ""

    def random_readings(self, random: np.random.Generator, count: int) -> np.ndarray:
        if self.categories:
            return random.integers(len(self.categories), size=count)
        return random.normal(self.mean, self.deviation, count)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {text: index for index, text in enumerate(self.categories)}


class FeatureLayout(NamedTuple):
    """For each feature of the three kinds, the index of the input that it is made from."""

    numbers: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    texts: np.ndarray
    category_indices: np.ndarray
    masks: np.ndarray


@dataclass(frozen=True)
class SignalInputs:
    columns: tuple[InputColumn, ...]

    @classmethod
    def fit(cls, recordings: Recordings) -> Self:
        return cls(tuple(InputColumn.fit(*item) for item in recordings.inputs.items()))

    @classmethod
    def from_header(cls, stored: list[dict[str, Any]]) -> Self:
        return cls(tuple(InputColumn(**column) for column in stored))

    def renamed(self, names: Sequence[str]) -> Self:
        pairs = zip(self.columns, names, strict=True)
        return type(self)(tuple(replace(column, name=name) for column, name in pairs))

    def to_header(self) -> list[dict[str, Any]]:
        return [asdict(column) for column in self.columns]

    @cached_property
    def layout(self) -> FeatureLayout:
        columns = dict(enumerate(self.columns))
        numbers = [index for index, column in columns.items() if column.deviation]
        one_hot = [(i, n) for i, column in columns.items() for n in range(len(column.categories))]
        return FeatureLayout(
            np.array(numbers, int),
            np.array([columns[index].rounded(columns[index].mean) for index in numbers]),
            np.array([columns[index].deviation for index in numbers]),
            np.array([index for index, _ in one_hot], int),
            np.array([category for _, category in one_hot], int),
            np.flatnonzero([column.has_mask for column in self.columns]),
        )

    @property
    def num_features(self) -> int:
        return len(self.layout.numbers) + len(self.layout.texts) + len(self.layout.masks)

    @property
    def nothing_read(self) -> np.ndarray:
        """The last readings [inputs] before a recording's first row."""
        return np.full(len(self.columns), np.nan)

    def readings(self, cells: Mapping[str, np.ndarray]) -> np.ndarray:
        """Returns [rows, inputs], with NaN where a value is missing."""
        return np.column_stack([column.readings(cells[column.name]) for column in self.columns])

    def features(
        self, readings: np.ndarray, is_first: np.ndarray, last: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the features [rows, F] of rows that follow `last`, and the next `last`.

        `is_first` marks the rows that start a recording. Before its first reading, a number is
        at its mean, and a text is none of its categories.
        """
        layout, was_missing = self.layout, np.isnan(readings)
        if was_missing.any():
            is_source = ~was_missing | is_first[:, None]
            sources = np.where(is_source, np.arange(1, len(readings) + 1)[:, None], 0)
            sources = np.maximum.accumulate(sources)
            readings = np.take_along_axis(np.vstack([last, readings]), sources, axis=0)
        z_scores = (readings[:, layout.numbers] - layout.means) / layout.deviations
        z_scores = np.where(np.isnan(z_scores), 0, z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE))
        one_hot = readings[:, layout.texts] == layout.category_indices
        features = np.hstack([z_scores, one_hot, was_missing[:, layout.masks]], dtype=np.float32)
        return features, readings[-1]

    def encode(self, recordings: Recordings) -> np.ndarray:
        """Returns the features of all rows. It works in chunks, which bounds its extra memory."""
        features = np.empty((recordings.lengths.sum(), self.num_features), np.float32)
        is_first, last = np.zeros(len(features), bool), self.nothing_read
        is_first[recordings.starts] = True
        for rows in chunks(len(features)):
            cells = {name: column[rows] for name, column in recordings.inputs.items()}
            features[rows], last = self.features(self.readings(cells), is_first[rows], last)
        return features

    def to_onnx(self, graph: Graph) -> None:
        """Adds what `features` does, from `readings` and `last` to `series` and `next_last`."""

        def hold(step: Graph, last: str, reading: str) -> str:
            return step.add("Where", step.add("IsNaN", reading), last, reading)

        layout, width = self.layout, len(self.columns)
        readings = graph.input("readings", np.float32, ["B", "S", width])
        last = graph.input("last", np.float32, [1, "B", width])
        next_last, held = graph.scan(
            hold, graph.add("Squeeze", last, [0]), graph.swap_axes(readings)
        )
        held = graph.swap_axes(held)

        numbers = graph.add("Gather", held, layout.numbers, axis=2)
        centred = graph.add("Sub", numbers, layout.means.astype(np.float32))
        z_scores = graph.add("Div", centred, layout.deviations.astype(np.float32))
        z_scores = graph.add("Where", graph.add("IsNaN", z_scores), np.float32(0), z_scores)
        z_scores = graph.add("Clip", z_scores, np.float32(-MAX_Z_SCORE), np.float32(MAX_Z_SCORE))
        texts = graph.add("Gather", held, layout.texts, axis=2)
        one_hot = graph.add("Equal", texts, layout.category_indices.astype(np.float32))
        masks = graph.add("IsNaN", graph.add("Gather", readings, layout.masks, axis=2))
        parts = z_scores, graph.cast(one_hot, np.float32), graph.cast(masks, np.float32)
        features = graph.add("Concat", *parts, axis=2)
        graph.output("series", features, ["B", "S", self.num_features], "inputs", is_main=False)
        graph.output("next_last", graph.add("Unsqueeze", next_last, [0]), [1, "B", width], "inputs")

    def to_c(self, header: CHeader) -> Batch:
        """Adds what `features` does. A missing reading leaves its features as they were."""
        header.use_input_file("signal.h", self.num_features)
        header.define("inputs", len(self.columns))
        names = [column.name for column in self.columns]
        header.names("input_names", names, "The inputs are in this order.")
        header.define("max_z_score", MAX_Z_SCORE, is_public=False)
        header.define_is_missing()
        code = header.function(
            "void model_read(model_state *state, const float *in)", "Turns a row into features."
        )
        for index in range(len(self.columns)):
            self._column_to_c(code, index)

        random = np.random.default_rng(0)
        readings = [column.random_readings(random, SELF_TEST_STEPS) for column in self.columns]
        rows = header.test_inputs(np.column_stack(readings))
        features, _ = self.features(rows, np.zeros(len(rows), bool), self.nothing_read)
        return {"series": features[:, None], "steps": np.ones((len(rows), 1), bool)}

    def _column_to_c(self, code: Function, index: int) -> None:
        header, layout, column = code.header, self.layout, self.columns[index]
        reading, name = f"in[{index}]", string_literal(column.name)
        sources = np.concatenate([layout.numbers, layout.texts, layout.masks])
        features = [f"state->features[{place}]" for place in np.flatnonzero(sources == index)]
        code.section(f"{name} was constant in training." if column.is_constant else name)

        is_missing = header.expression("is_missing", f"&{reading}")
        if column.deviation:
            if not column.fits_float32:
                header.check_precision(repr(column.name), column.mean, column.deviation)
            z_score = header.expression("z_score", reading, column.mean, column.deviation)
            code.add(f"if (!{is_missing}) {features[0]} = {z_score};")
        elif count := len(column.categories):
            for number, category in enumerate(column.categories):
                meaning = f"{reading}, if {name} is {string_literal(category)}"
                words = identifier(column.name) or f"in {index}", identifier(category) or number
                header.define("{} is {}".format(*words), number, meaning)
            is_known = header.expression("is_index", f"&{reading}", count)
            one_hot = header.expression("one_hot", f"&{features[0]}", count, f"(int){reading}")
            code.add(f"if ({is_known}) {one_hot};")
            is_missing = f"!{is_known}"
        if column.has_mask:
            code.add(f"{features[-1]} = (float){is_missing};")


def chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE))
