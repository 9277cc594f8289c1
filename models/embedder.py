"""A word's vector: the sum of its own row, those of its pieces, and a pretrained vector's image.

`data/lexicon.py` makes the batches. W is a shard's distinct words, and D the pretrained width.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.data.batch import Batch
from rnn7.data.lexicon import PAIR_KEY
from rnn7.data.vocabulary import END, UNKNOWN
from rnn7.models import weights
from rnn7.models.weights import Params

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

PAIR_WEIGHT = 0.7


def with_shapes(tree: Params, sizes: Mapping[str, int]) -> Params:
    """A tree of shapes, with what a lexicon of these `sizes` adds."""
    width = tree["embedding"]["encoder"].shape[1]
    added = {name: weights.array(size, width) for name, size in sizes.items()}
    if "series" in added:  # whose steps stand for words
        layer = {"weight": added["series"], "bias": weights.array(width)}
        return {name: it for name, it in tree.items() if name != "embedding"} | {"series": layer}
    projection = {"vectors": {"weight": added.pop("vectors")}} if "vectors" in added else {}
    return tree | projection | {"embedding": tree["embedding"] | added}


@jax.named_scope("encoder/embedding")
def embed(params: Params, batch: Batch) -> tuple[Array, Array]:
    """The tokens' vectors [S, B, E], which are zero at padding, and the mask [S, B]."""
    if "series" in batch:
        layer, mask = params["series"], batch["steps"]
        return (batch["series"] @ layer["weight"] + layer["bias"][None, None]) * mask[
            ..., None
        ], mask
    tables = params["embedding"]
    if "source" in batch:
        places, words = batch["source"], tables["encoder"]
    else:
        places, words = batch["spellings"], _words(params, batch)
    values, mask = words[places], places >= 0
    if "pairs" in batch:
        has_pair = (batch["pairs"] >= 0) & (places > UNKNOWN)  # a dropped word takes its pair along
        values += PAIR_WEIGHT * has_pair[..., None] * tables["pairs"][batch["pairs"]]
    return values * mask[..., None], mask


def _words(params: Params, batch: Batch) -> Array:
    """[W, E]. A sum of n rows is divided by the root of n, so that long words weigh no more."""
    tables = params["embedding"]
    words = tables["encoder"][batch["words"]]
    if "pieces" in batch:
        owners, pieces = batch["owners"], tables["pieces"][batch["pieces"]]
        sums = jax.ops.segment_sum(pieces, owners, len(words), indices_are_sorted=True)
        counts = jax.ops.segment_sum(jnp.ones(len(owners)), owners, len(words))
        words = (words + sums) * jax.lax.rsqrt(1 + counts)[:, None]
    if "vectors" in batch:
        words += batch["vectors"] @ params["vectors"]["weight"]
    return words


def to_onnx(graph: "Graph", params: Params) -> tuple[str, str]:
    """The vectors [S, B, E] and their mask [S, B, 1], from the codec's `graph_inputs`."""
    if layer := params.get("series"):
        series = graph.swapped(graph.input("series", np.float32, ["B", "S", len(layer["weight"])]))
        mask = graph.add("Not", graph.add("IsNaN", graph.add("Gather", series, [0], axis=2)))
        series = graph.add("Where", mask, series, np.float32(0))
        return graph.linear(series, layer["weight"], layer["bias"]), mask
    tables, words = params["embedding"], params["embedding"]["encoder"]
    if "pieces" not in tables and "vectors" not in params:
        places, mask = graph.ids("prompt")
    elif graph.is_single:  # its words are those of the sentence, in their order
        words = graph.add("Unsqueeze", _onnx_words(graph, params), [1])
        return words, graph.add("Unsqueeze", graph.add("Greater", "words", -1), [1, 2])
    else:
        (places, mask), words = graph.ids("spellings"), _onnx_words(graph, params)
    values = graph.add("Gather", words, places)
    if "pairs" in tables:
        is_folded = "pair_keys" in params
        pairs, has_pair = (
            _onnx_pairs(graph, places, params["pair_keys"]) if is_folded else graph.ids("pairs")
        )
        rows = graph.add("Gather", PAIR_WEIGHT * tables["pairs"], pairs)
        values = graph.add("Add", values, graph.add("Where", has_pair, rows, np.float32(0)))
    return values, mask


def _onnx_words(graph: "Graph", params: Params) -> str:
    tables = params["embedding"]
    count = "S" if graph.is_single else "W"
    words = graph.add("Gather", tables["encoder"], graph.input("words", np.int64, [count]))
    if "pieces" in tables:
        pieces = graph.input("pieces", np.int64, [count, "P"])
        mask = graph.cast(graph.add("Greater", pieces, -1), np.float32)
        rows = graph.add("Gather", tables["pieces"], pieces)
        sums = graph.add(
            "Squeeze", graph.add("MatMul", graph.add("Unsqueeze", mask, [1]), rows), [1]
        )
        counts = graph.add("Add", graph.add("ReduceSum", mask, [1]), np.float32(1))
        words = graph.add("Div", graph.add("Add", words, sums), graph.add("Sqrt", counts))
    if "vectors" in params:
        weight = params["vectors"]["weight"]
        vectors = graph.input("vectors", np.float32, [count, len(weight)])
        words = graph.add("Add", words, graph.add("MatMul", vectors, weight))
    return words


def _onnx_pairs(graph: "Graph", ids: str, known: np.ndarray) -> tuple[str, str]:
    """Looks up one sequence's pairs among the `known` keys. Returns their rows, and a mask."""
    before = graph.add("Slice", graph.add("Concat", [[END]], ids, axis=0), [0], [-1])
    keys = graph.add("Add", graph.add("Mul", before, [PAIR_KEY]), ids)
    matches = graph.cast(graph.add("Equal", graph.add("Unsqueeze", keys, [2]), known), np.float32)
    is_found = graph.cast(graph.add("ReduceMax", matches, axes=[2]), bool)
    return graph.add("ArgMax", matches, axis=2, keepdims=0), is_found
