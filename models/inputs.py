"""The first part of a network: from a batch to a vector for each step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.data.batch import Batch
from rnn7.data.lexicon import PAIR_KEY
from rnn7.data.vocabulary import END, UNKNOWN
from rnn7.models.context import Context
from rnn7.models.state import Params
from rnn7.models.weights import Weights, uniform, zeros
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader, Vector
    from rnn7.models.onnx_graph import Graph, OnnxSteps

PAIR_WEIGHT = 0.7  # Scales a word pair's embedding, before it is added to the word's.
# Embeddings that are summed start small, so that a rare subword adds only what it has learnt.
SUMMED_BOUND = 0.03


class Steps(NamedTuple):
    """A batch of sequences of vectors."""

    values: Array  # [T, B, F]
    mask: Array  # [T, B]: false at padding
    # If `values` is just `table[ids]`, a layer may multiply the small table and not every step.
    table: Array | None = None
    ids: Array | None = None


@dataclass(frozen=True)
class Input(ABC):
    size: int  # The width of its vectors.

    # Whether its sequences are reversed, and so padded on the left.
    is_reversed: ClassVar[bool] = True
    # Whether dropout applies to its vectors. A raw feature may be the only one, so it never does.
    has_dropout: ClassVar[bool] = True

    @abstractmethod
    def weights(self, bound: float) -> Weights:
        """`bound` is the network's usual one for initial values."""

    @abstractmethod
    def apply(self, params: Params, batch: Batch, context: Context) -> Steps: ...

    @abstractmethod
    def to_onnx(self, graph: "Graph", params: Params) -> "OnnxSteps":
        """Declares the graph's inputs, and computes what `apply` does, but in reading order."""

    def to_c(self, header: "CHeader", params: Params) -> "Vector":
        """Computes one step of `apply` from the header's `features`."""
        raise BadInput(f"--export: {type(self).__name__} has no `to_c`; write one")


@dataclass(frozen=True)
class PromptEmbedding(Input):
    """An embedding of the tokens that an encoder reads."""

    vocab_size: int

    def weights(self, bound: float) -> Weights:
        return {"embedding": {"encoder": uniform(1, self.vocab_size, self.size)}}

    @jax.named_scope("encoder/embedding")
    def apply(self, params: Params, batch: Batch, context: Context) -> Steps:
        table, ids = params["embedding"]["encoder"], batch["source"]
        return Steps(table[ids], ids >= 0, table, ids)

    def to_onnx(self, graph: "Graph", params: Params) -> "OnnxSteps":
        ids, mask = graph.ids("prompt")
        return graph.add("Gather", params["embedding"]["encoder"], ids), mask


@dataclass(frozen=True)
class TokenEmbedding(Input):
    """An embedding of the tokens that a decoder reads. A tied one is the output layer's weight."""

    vocab_size: int
    is_tied: bool

    is_reversed = False

    def weights(self, bound: float) -> Weights:
        if self.is_tied:
            return {}
        return {"embedding": {"decoder": uniform(1, self.vocab_size, self.size)}}

    @jax.named_scope("decoder/embedding")
    def apply(self, params: Params, batch: Batch, context: Context) -> Steps:
        ids = batch["inputs"]
        if self.is_tied:
            values = context.kernels.embed(params["output"], ids)
            return Steps(values, ids >= 0, self._table(params), ids)
        return Steps(self._table(params)[ids], ids >= 0, self._table(params), ids)

    def to_onnx(self, graph: "Graph", params: Params) -> "OnnxSteps":
        ids, mask = graph.ids("tokens", "T")
        if self.is_tied:
            table = graph.shared("output_weight", self._table(params))
            return graph.add("Gather", table, ids), mask
        return graph.add("Gather", self._table(params), ids), mask

    def _table(self, params: Params) -> Array:
        return params["output"]["weight"].T if self.is_tied else params["embedding"]["decoder"]


@dataclass(frozen=True)
class WordEmbedding(Input):
    """Adds up the embeddings of a word, its subwords, its pretrained vector and its word pair.

    `data/lexicon.py` makes the batches, which list each of their W distinct words once. A size of
    0 means that the model does without that kind of embedding.
    """

    vocab_size: int
    num_subwords: int
    num_pairs: int
    vector_size: int
    is_summed: bool  # Whether the head sums the embeddings of a text's words, so they start small.

    def weights(self, bound: float) -> Weights:
        has_several_kinds = self.num_subwords or self.num_pairs or self.vector_size
        row_bound = SUMMED_BOUND if has_several_kinds or self.is_summed else 1
        rows = {"encoder": self.vocab_size, "pieces": self.num_subwords, "pairs": self.num_pairs}
        tables = {
            name: uniform(row_bound, count, self.size) for name, count in rows.items() if count
        }
        weights: Weights = {"embedding": tables}
        if self.vector_size:
            weights["vectors"] = {"weight": uniform(bound, self.vector_size, self.size)}
        return weights

    @jax.named_scope("encoder/embedding")
    def apply(self, params: Params, batch: Batch, context: Context) -> Steps:
        tables = params["embedding"]
        if "source" in batch:  # With plain words, a batch holds just their ids.
            indices, words = batch["source"], tables["encoder"]
        else:
            indices, words = batch["spellings"], self._embed_words(params, batch)
        values, mask = words[indices], indices >= 0
        if self.num_pairs:
            # Word dropout makes a word unknown, and then its pair is dropped too.
            has_pair = (batch["pairs"] >= 0) & (indices > UNKNOWN)
            values += PAIR_WEIGHT * has_pair[..., None] * tables["pairs"][batch["pairs"]]
        return Steps(values * mask[..., None], mask)

    def _embed_words(self, params: Params, batch: Batch) -> Array:
        """Returns [W, E]. A sum of n rows is divided by sqrt(n), so long words weigh no more."""
        tables = params["embedding"]
        words = tables["encoder"][batch["words"]]
        if self.num_subwords:
            owners, subwords = batch["owners"], tables["pieces"][batch["pieces"]]
            sums = jax.ops.segment_sum(subwords, owners, len(words), indices_are_sorted=True)
            counts = jax.ops.segment_sum(jnp.ones(len(owners)), owners, len(words))
            words = (words + sums) * jax.lax.rsqrt(1 + counts)[:, None]
        if self.vector_size:
            words += batch["vectors"] @ params["vectors"]["weight"]
        return words

    def to_onnx(self, graph: "Graph", params: Params) -> "OnnxSteps":
        """The weights say what to embed, because `Lexicon.folded` may have removed some."""
        tables = params["embedding"]
        if "pieces" not in tables and "vectors" not in params:
            indices, mask = graph.ids("prompt")
            words = tables["encoder"]
        elif graph.is_single:  # Its list of words is the one sentence itself.
            words = graph.add("Unsqueeze", self._words_to_onnx(graph, params), [1])
            return words, graph.add("Unsqueeze", graph.add("Greater", "words", -1), [1, 2])
        else:
            indices, mask = graph.ids("spellings")
            words = self._words_to_onnx(graph, params)
        values = graph.add("Gather", words, indices)
        if self.num_pairs:
            if "pair_keys" in params:
                pairs, has_pair = self._pairs_to_onnx(graph, indices, params["pair_keys"])
            else:
                pairs, has_pair = graph.ids("pairs")
            rows = graph.add("Gather", PAIR_WEIGHT * tables["pairs"], pairs)
            values = graph.add("Add", values, graph.add("Where", has_pair, rows, np.float32(0)))
        return values, mask

    def _words_to_onnx(self, graph: "Graph", params: Params) -> str:
        tables = params["embedding"]
        count = "S" if graph.is_single else "W"
        words = graph.add("Gather", tables["encoder"], graph.input("words", np.int64, [count]))
        if self.num_subwords:
            subwords = graph.input("pieces", np.int64, [count, "P"])
            mask = graph.cast(graph.add("Greater", subwords, -1), np.float32)
            rows = graph.add("Gather", tables["pieces"], subwords)
            sums = graph.add("MatMul", graph.add("Unsqueeze", mask, [1]), rows)
            words = graph.add("Add", words, graph.add("Squeeze", sums, [1]))
            counts = graph.add("Add", graph.add("ReduceSum", mask, [1]), np.float32(1))
            words = graph.add("Div", words, graph.add("Sqrt", counts))
        if self.vector_size:
            vectors = graph.input("vectors", np.float32, [count, self.vector_size])
            words = graph.add(
                "Add", words, graph.add("MatMul", vectors, params["vectors"]["weight"])
            )
        return words

    def _pairs_to_onnx(self, graph: "Graph", ids: str, known_keys: np.ndarray) -> tuple[str, str]:
        """Looks up the word pairs of one sequence. Returns their rows, and which were found."""
        previous = graph.add("Slice", graph.add("Concat", [[END]], ids, axis=0), [0], [-1])
        keys = graph.add("Add", graph.add("Mul", previous, [PAIR_KEY]), ids)
        matches = graph.add("Equal", graph.add("Unsqueeze", keys, [2]), known_keys)
        matches = graph.cast(matches, np.float32)
        is_found = graph.cast(graph.add("ReduceMax", matches, axes=[2]), bool)
        return graph.add("ArgMax", matches, axis=2, keepdims=0), is_found


@dataclass(frozen=True)
class SeriesFeatures(Input):
    """The features of each step of a series, which the first layer reads as they are."""

    is_reversed = has_dropout = False

    def weights(self, bound: float) -> Weights:
        return {}

    def apply(self, params: Params, batch: Batch, context: Context) -> Steps:
        return Steps(batch["series"], batch["steps"])

    def to_onnx(self, graph: "Graph", params: Params) -> "OnnxSteps":
        return graph.series("series", self.size)

    def to_c(self, header: "CHeader", params: Params) -> "Vector":
        return header.features


@dataclass(frozen=True)
class SeriesProjection(Input):
    """A linear projection of each step of a series."""

    num_features: int

    def weights(self, bound: float) -> Weights:
        weight = uniform(bound, self.num_features, self.size)
        return {"series": {"weight": weight, "bias": zeros(self.size)}}

    @jax.named_scope("encoder/embedding")
    def apply(self, params: Params, batch: Batch, context: Context) -> Steps:
        linear, series, mask = params["series"], batch["series"], batch["steps"]
        if not self.is_reversed:
            series, mask = series[::-1], mask[::-1]
        values = series @ linear["weight"] + linear["bias"][None, None]
        return Steps(values * mask[..., None], mask)

    def to_onnx(self, graph: "Graph", params: Params) -> "OnnxSteps":
        series, mask = graph.series("series", self.num_features)
        return graph.linear(series, params["series"]["weight"], params["series"]["bias"]), mask

    def to_c(self, header: "CHeader", params: Params) -> "Vector":
        linear, projected = params["series"], header.advance.array("projected", self.size)
        header.advance.section("Projects the features.")
        header.advance.linear(
            "projection", projected, header.features, linear["weight"], linear["bias"]
        )
        return projected


@dataclass(frozen=True)
class ForwardSeriesProjection(SeriesProjection):
    """Turns its batch back into reading order, so that the network can stream."""

    is_reversed = False


@dataclass(frozen=True)
class SegmentProjection(Input):
    """Projects each segment of a forecaster's window, and adds an embedding of its position.

    The segments of the past come first. Those of the horizon follow, and hold only what is known
    in advance: no forecast is fed back.
    """

    num_features: int
    num_segments: int

    is_reversed = False

    def weights(self, bound: float) -> Weights:
        weight = uniform(bound, self.num_features, self.size)
        positions = uniform(bound, self.num_segments, self.size)
        return {"segment": {"weight": weight, "positions": positions}}

    def apply(self, params: Params, batch: Batch, context: Context) -> Steps:
        values = context.matmul(batch["segments"], params["segment"]["weight"])
        values = jax.nn.relu(values + params["segment"]["positions"][:, None])
        return Steps(values, jnp.ones(values.shape[:2], bool))

    def to_onnx(self, graph: "Graph", params: Params) -> "OnnxSteps":
        segments = graph.input("segments", np.float32, ["B", self.num_segments, self.num_features])
        values = graph.linear(segments, params["segment"]["weight"], params["segment"]["positions"])
        return graph.swap_axes(graph.add("Relu", values)), None
