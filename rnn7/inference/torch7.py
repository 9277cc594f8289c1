"""Reads a model that neuralconvo trained, from its model.t7 and the vocab.t7 beside it."""

from pathlib import Path
from typing import Any

import numpy as np
import torchfile

from rnn7.data.tokenizers import Neuralconvo
from rnn7.data.vocabulary import END, SPECIALS, Vocabulary
from rnn7.models.settings import Architecture
from rnn7.system.errors import BadInput
from rnn7.tasks.generating import TextPreprocessor
from rnn7.tasks.preprocessor import ModelConfig

MAX_LENGTH = 25  # neuralconvo reads so many words of a prompt.
GATE_ORDER = [0, 2, 1, 3]  # Torch7 puts the candidate before the forget gate.


def read(path: Path) -> tuple[ModelConfig[TextPreprocessor], dict[str, np.ndarray]]:
    model = _load(path)
    if (
        not isinstance(model, torchfile.TorchObject)
        or model.torch_typename() != b"neuralconvo.Seq2Seq"
    ):
        raise BadInput(f"{path}: not a model of neuralconvo's, the one kind of .t7 that rnn7 reads")
    vocab_path = path.with_name("vocab.t7")
    if not vocab_path.exists():
        raise BadInput(f"{vocab_path}: missing; copy the one that the model was trained with there")
    vocab = _load(vocab_path)
    try:
        return _convert(model, vocab)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise BadInput(
            f"{path}: does not match {vocab_path}, or is from a changed neuralconvo ({error!r})"
        ) from None


def _load(path: Path) -> Any:
    """torchfile only builds data: a Lua function in the file is kept as bytes, and never run."""
    with path.open("rb") as file:
        try:
            return torchfile.T7Reader(file, use_list_heuristic=False).read_obj()
        except Exception:  # torchfile checks nothing, so a bad file can fail in any way.
            raise BadInput(f"{path}: cut short, or not a Torch7 file; use another copy") from None


def _convert(model: Any, vocab: Any) -> tuple[ModelConfig[TextPreprocessor], dict[str, np.ndarray]]:
    words = vocab[b"id2word"]
    output = model.decoder.modules[3].module.recurrentModule.modules[1]
    if len(output.bias) != len(words):
        raise ValueError(f"{len(output.bias)} words against {len(words)}")
    # Torch7 counts from 1. Its `go` stays as an output, but as an input our END takes its place.
    specials = [vocab[b"eosToken"], vocab[b"unknownToken"]]
    order = np.array(specials + [id_ for id_ in range(1, len(words) + 1) if id_ not in specials])
    tokens = [*SPECIALS, *(words[id_].decode("latin-1") for id_ in order[2:].tolist())]
    arrays = {
        "params/output/weight": _tensor(output.weight)[order - 1].T,
        "params/output/bias": _tensor(output.bias)[order - 1],
    }
    for side in ("encoder", "decoder"):
        embeddings = _tensor(model[side].modules[1].weight)
        arrays[f"params/embedding/{side}"] = embeddings[order]
        lstm = model[f"{side}LSTM"]
        parts = {"input": lstm.i2g.weight, "recurrent": lstm.o2g.weight, "bias": lstm.i2g.bias}
        for name, tensor in parts.items():
            gates = np.split(_tensor(tensor), 4)
            reordered = np.concatenate([gates[index] for index in GATE_ORDER])
            arrays[f"params/{side}/lstm0/{name}"] = reordered.T
    arrays["params/embedding/decoder"][END] = embeddings[vocab[b"goToken"]]
    architecture = Architecture("lstm", 1, model.hiddenSize, model.hiddenSize)
    preprocessor = TextPreprocessor(Vocabulary(Neuralconvo(), tokens), MAX_LENGTH)
    return ModelConfig("dialog", architecture, preprocessor), arrays


def _tensor(view: Any) -> np.ndarray:
    """Copies a tensor after checking that it lies within its storage, which torchfile does not."""
    low, high = np.lib.array_utils.byte_bounds(view)
    start, stop = np.lib.array_utils.byte_bounds(view.base.base)
    if low < start or high > stop or view.nbytes > stop - start:
        raise ValueError("a tensor reaches outside its storage")
    return np.array(view, np.float32)
