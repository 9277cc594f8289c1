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

MAX_LENGTH = 25  # of neuralconvo's prompts
GATES = [0, 2, 1, 3]  # Torch7 puts the candidate before the forget gate


def read(path: Path) -> tuple[ModelConfig[TextPreprocessor], dict[str, np.ndarray]]:
    model = _load(path)
    if (
        not isinstance(model, torchfile.TorchObject)
        or model.torch_typename() != b"neuralconvo.Seq2Seq"
    ):
        raise BadInput(f"{path}: not a model of neuralconvo's, the one kind of .t7 that rnn7 reads")
    beside = path.with_name("vocab.t7")
    if not beside.exists():
        raise BadInput(f"{beside}: missing; put the vocab.t7 that the model was trained with there")
    vocab = _load(beside)
    try:
        return _convert(model, vocab)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise BadInput(
            f"{path}: does not go with {beside}, or is from a changed neuralconvo ({error!r})"
        ) from None


def _load(path: Path) -> Any:
    """torchfile only builds data: a Lua function in the file is kept as bytes, and never run."""
    with path.open("rb") as file:
        try:
            return torchfile.T7Reader(file, use_list_heuristic=False).read_obj()
        except Exception:  # it checks nothing, so a bad file can fail in any way
            raise BadInput(f"{path}: cut short, or not a Torch7 file; use another copy") from None


def _convert(model: Any, vocab: Any) -> tuple[ModelConfig[TextPreprocessor], dict[str, np.ndarray]]:
    words = vocab[b"id2word"]
    output = model.decoder.modules[3].module.recurrentModule.modules[1]
    if len(output.bias) != len(words):
        raise ValueError(f"{len(output.bias)} words against {len(words)}")
    # Torch7 counts from 1. Its `go` stays as an output, but as an input our END takes its place.
    specials = [vocab[b"eosToken"], vocab[b"unknownToken"]]
    order = np.array(specials + [each for each in range(1, len(words) + 1) if each not in specials])
    tokens = [*SPECIALS, *(words[each].decode("latin-1") for each in order[2:].tolist())]
    arrays = {
        "params/output/weight": _tensor(output.weight)[order - 1].T,
        "params/output/bias": _tensor(output.bias)[order - 1],
    }
    for side in ("encoder", "decoder"):
        lstm, table = model[f"{side}LSTM"], _tensor(model[side].modules[1].weight)
        arrays[f"params/embedding/{side}"] = table[order]
        parts = {"input": lstm.i2g.weight, "recurrent": lstm.o2g.weight, "bias": lstm.i2g.bias}
        for name, tensor in parts.items():
            gates = np.split(_tensor(tensor), 4)
            arrays[f"params/{side}/lstm0/{name}"] = np.concatenate(
                [gates[each] for each in GATES]
            ).T
    arrays["params/embedding/decoder"][END] = table[vocab[b"goToken"]]
    size = model.hiddenSize
    vocabulary = Vocabulary(Neuralconvo(), tokens)
    return ModelConfig(
        "dialog", Architecture("lstm", 1, size, size), TextPreprocessor(vocabulary, MAX_LENGTH)
    ), arrays


def _tensor(view: Any) -> np.ndarray:
    """torchfile takes a tensor's strides on trust, so see that they stay within its storage."""
    low, high = np.lib.array_utils.byte_bounds(view)
    start, stop = np.lib.array_utils.byte_bounds(view.base.base)
    if low < start or high > stop or view.nbytes > stop - start:
        raise ValueError("a tensor reaches outside its storage")
    return np.array(view, np.float32)
