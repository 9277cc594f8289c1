"""Reads --vectors: a text file of GloVe, word2vec or fastText, or a model's embedding table."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from rnn7.data.folders import Found
from rnn7.data.tokenizers import GLUE
from rnn7.data.vectors import TokenVectors, Vectors, WordVectors, tokenizer_of
from rnn7.system import errors
from rnn7.system.errors import BadInput

COMMON_WORDS = 100_000  # that are kept from the top of a text file, besides those of the data
SPARE_ROWS = 1024  # that a table may have beyond its tokenizer's, for alignment
LEAST_FOUND = 0.2  # of the data's words, counted with their repeats
NORM = 12.0  # of a usual vector, once they are all scaled
HUB_NAME = re.compile(r"(?!.*\.(txt|vec|bin|gz|zip|safetensors)$)\w[\w.-]*(/\w[\w.-]*)?")
TABLE_NAME = re.compile(r"(?i)emb|wte|shared")


def read(name: str, counts: Mapping[str, int]) -> tuple[Vectors, str]:
    """With a note on how many are found of the training tokens, which have these `counts`."""
    path = Path(name).expanduser()
    if path.is_dir():
        vectors: Vectors = _of_model(name, path / "tokenizer.json", [*path.glob("*.safetensors")])
    elif not path.exists() and HUB_NAME.fullmatch(name):
        vectors = _of_model(
            name, _fetch(name, "tokenizer.json"), [_fetch(name, "model.safetensors")]
        )
    else:
        words = {each.strip(GLUE) for each in counts}
        vectors = _of_text(path, words | set(map(str.lower, words)))
    rows = {word: vectors.rows(word) for word in counts if any(map(str.isalnum, word))}
    found = [word for word in rows if rows[word]]
    share = sum(counts[word] for word in found) / max(sum(counts[word] for word in rows), 1)
    note = f"{len(found):,} of the {len(rows):,} training words, which are {share:.0%} of the text"
    if share < LEAST_FOUND:
        raise BadInput(f"--vectors {name}: has only {note}; give vectors of the data's language")
    if split := sum(len(each) > 1 for each in rows.values()):
        note += f"; {split:,} of them in pieces"
    return vectors, f"Vectors: {len(vectors.table):,} x {vectors.table.shape[1]}; found {note}"


def _of_text(path: Path, wanted: Collection[str]) -> WordVectors:
    kept: dict[str, np.ndarray] = {}
    for place, (origin, word, numbers) in enumerate(_lines(path)):
        if (place < COMMON_WORDS or word in wanted) and word not in kept:
            try:
                kept[word] = np.array(numbers.split(), np.float32)
            except ValueError as error:
                raise BadInput(f"{origin}: is no word with its numbers ({error})") from None
            if not np.isfinite(kept[word]).all():
                raise BadInput(f"{origin}: has numbers that are not finite; use another copy")
    return WordVectors(_scaled(np.array(list(kept.values())), str(path)), "\n".join(kept))


def _lines(path: Path) -> Iterator[tuple[str, str, str]]:
    """The place, the word and the numbers of each vector. All are as wide as the first."""
    (found := Found()).add(path)
    if len(found.documents) > 1:
        raise BadInput(f"--vectors {path}: holds {len(found.documents)} files; unpack the one")
    promised, width, count = None, 0, 0
    for number, line in found.documents[0].lines(None, "\n"):
        origin, line = f"--vectors {path}, line {number}", line.rstrip(" \t\r").replace("\t", " ")
        if number == 1 and re.fullmatch(r"\d+ \d+", line):
            promised, width = map(int, line.split())
        elif line:
            width = width or line.count(" ")
            *word, numbers = line.split(" ", max(line.count(" ") + 1 - width, 1))
            # A few of GloVe's words hold spaces, but none ends in a decimal.
            is_long = len(word) > 1 and re.fullmatch(r"-?\d+\.\d+(e-?\d+)?", word[-1])
            if not width or line.count(" ") < width or is_long:
                raise BadInput(
                    f"{origin}: is no word with {width or 'its'} numbers; the file is damaged, or "
                    "is not GloVe's, word2vec's or fastText's text"
                )
            count += 1
            yield origin, " ".join(word), numbers
    if not count or promised not in (None, count):
        of = f" of the {promised:,} that its first line gives" if promised else ""
        raise BadInput(f"--vectors {path}: has {count:,} vectors{of}; use another copy")


def _fetch(name: str, file: str) -> Path:
    hub = errors.extra("huggingface_hub", "vectors", f"--vectors {name}, which is no file here,")
    try:
        return Path(hub.hf_hub_download(name, file))
    except Exception as error:  # its kinds differ between versions, and with the HTTP library
        raise BadInput(
            f"--vectors {name}: is no file or folder, and the hub gave no {file} for it "
            f"({type(error).__name__}); check the name and the network, or give a folder"
        ) from None


def _of_model(name: str, tokenizer: Path, files: list[Path]) -> TokenVectors:
    import safetensors

    if not (tokenizer.is_file() and files):
        raise BadInput(
            f"--vectors {name}: needs a tokenizer.json and a .safetensors file; give a model's "
            "folder, or one text file of vectors"
        )
    try:
        text = tokenizer.read_text(encoding="utf-8")
        tokens = max(tokenizer_of(text)[0].get_vocab().values()) + 1
    except BadInput:
        raise
    except Exception as error:  # the library raises no kind of its own
        raise BadInput(f"--vectors {name}: its tokenizer.json is damaged ({error})") from None
    try:
        return TokenVectors(_scaled(_table(name, sorted(files), tokens), name), text)
    except safetensors.SafetensorError as error:
        raise BadInput(f"--vectors {name}: its table is cut short or damaged ({error})") from None


def _table(name: str, files: list[Path], tokens: int) -> np.ndarray:
    """The matrix with a row for each token. An embedding comes before an output layer."""
    import ml_dtypes  # noqa: F401  # which teaches NumPy bfloat16
    import safetensors

    found = []
    for path in files:
        with safetensors.safe_open(path, framework="numpy") as file:
            for key in file.keys():  # noqa: SIM118
                shape = file.get_slice(key).get_shape()
                if len(shape) == 2 and 0 <= shape[0] - tokens <= min(SPARE_ROWS, tokens // 8):
                    found.append((not TABLE_NAME.search(key), shape[0], key, path))
    if not found:
        raise BadInput(
            f"--vectors {name}: has no table with a row for each of its tokenizer's {tokens:,} "
            "tokens; give the two files of one model"
        )
    *_, key, path = min(found)
    with safetensors.safe_open(path, framework="numpy") as file:
        return file.get_tensor(key)[:tokens].astype(np.float32)


def _scaled(table: np.ndarray, name: str) -> np.ndarray:
    """Centred and of one size, so that the same settings suit any source."""
    table -= table.mean(axis=0)
    norm = np.sqrt(np.einsum("ij,ij->i", table, table).mean())
    if not 0 < norm < np.inf:
        raise BadInput(f"--vectors {name}: its vectors are all alike or not finite; use others")
    return (table * (NORM / norm)).astype(np.float16)
