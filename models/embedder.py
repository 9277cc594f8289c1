"""A word's vector: the sum of its own row, those of its pieces, and a pretrained vector's image.

`data/lexicon.py` makes the batches. W is a shard's distinct words, and D the pretrained width.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from data.batch import Batch
from data.lexicon import PAIR_KEY
from data.vocabulary import END, UNKNOWN
from models import weights
from models.weights import Params

if TYPE_CHECKING:
    from models.onnx_graph import Graph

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


def to_onnx(graph: "Graph", params: Params) -> str:
    """The vectors [S, E] of the input `series`, or of `prompt` by weights that are `folded`."""
    if layer := params.get("series"):
        series = graph.input("series", np.float32, ["S", len(layer["weight"])])
        return graph.add("Gemm", series, layer["weight"], layer["bias"])
    ids = graph.input("prompt", np.int64, ["S"])
    values = graph.add("Gather", params["embedding"]["encoder"], ids)
    if "pair_keys" not in params:
        return values
    before = graph.add("Slice", graph.add("Concat", [END], ids, axis=0), [0], [-1])
    keys = graph.add("Add", graph.add("Mul", before, [PAIR_KEY]), ids)
    matches = graph.add("Equal", graph.add("Unsqueeze", keys, [1]), params["pair_keys"])
    matches = graph.cast(matches, np.float32)
    rows = graph.add("ArgMax", matches, axis=1, keepdims=0)
    pairs = graph.add("Gather", PAIR_WEIGHT * params["embedding"]["pairs"], rows)
    return graph.add(
        "Add", values, graph.add("Mul", pairs, graph.add("ReduceMax", matches, axes=[1]))
    )
