"""Reads --vectors: a text file of GloVe, word2vec or fastText, or a model's embedding table."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from rnn7.data.folders import FileFinder
from rnn7.data.tokenizers import JOINER
from rnn7.data.vectors import TokenVectors, Vectors, WordVectors, load_tokenizer
from rnn7.system import errors
from rnn7.system.errors import BadInput

COMMON_WORDS = 100_000  # that are kept from the top of a text file, besides the data's words
MAX_PADDING_ROWS = 1024  # that an embedding table may have beyond its tokenizer's tokens
MIN_COVERAGE = 0.2  # of the data's words, counted with their repeats
NORM = 12.0  # the root mean square length of the vectors after scaling
HUB_NAME = re.compile(r"(?!.*\.(txt|vec|bin|gz|zip|safetensors)$)\w[\w.-]*(/\w[\w.-]*)?")
EMBEDDING_NAME = re.compile(r"(?i)emb|wte|shared")


def read(
    name: str, counts: Mapping[str, int], wanted: Collection[str] | None = None
) -> tuple[Vectors, str]:
    """Return the vectors, and a note on how well they cover the training tokens in `counts`.

    Past a text file's common words, only the `wanted` tokens are kept, or by default all of those.
    """
    vectors = _load(name, counts if wanted is None else wanted)
    rows = {word: vectors.rows(word) for word in counts if any(map(str.isalnum, word))}
    covered = [word for word in rows if rows[word]]
    coverage = sum(counts[word] for word in covered) / max(sum(counts[word] for word in rows), 1)
    note = (
        f"{len(covered):,} of the {len(rows):,} training words, "
        f"which are {coverage:.0%} of the text"
    )
    if coverage < MIN_COVERAGE:
        raise BadInput(f"--vectors {name}: has only {note}; give vectors of the data's language")
    if split_words := sum(len(rows[word]) > 1 for word in covered):
        note += f"; {split_words:,} of them as subwords"
    return vectors, f"Vectors: {len(vectors.table):,} x {vectors.table.shape[1]}; found {note}"


def _load(name: str, tokens: Collection[str]) -> Vectors:
    """Read a model's folder, a model on the Hugging Face hub, or a text file."""
    path = Path(name).expanduser()
    if path.is_dir():
        return _read_model(name, path / "tokenizer.json", sorted(path.glob("*.safetensors")))
    if not path.exists() and HUB_NAME.fullmatch(name):
        tokenizer_file = _download(name, "tokenizer.json")
        return _read_model(name, tokenizer_file, [_download(name, "model.safetensors")])
    words = {token.strip(JOINER) for token in tokens}
    return _read_text_file(path, words | {word.lower() for word in words})


def _read_text_file(path: Path, wanted: Collection[str]) -> WordVectors:
    vectors: dict[str, np.ndarray] = {}
    for rank, (origin, word, numbers) in enumerate(_entries(path)):
        if (rank < COMMON_WORDS or word in wanted) and word not in vectors:
            try:
                vectors[word] = np.array(numbers.split(), np.float32)
            except ValueError as error:
                raise BadInput(f"{origin}: is not a word followed by numbers ({error})") from None
            if not np.isfinite(vectors[word]).all():
                raise BadInput(f"{origin}: has numbers that are not finite; use another copy")
    table = np.array(list(vectors.values()))
    return WordVectors(_standardized(table, str(path)), "\n".join(vectors))


def _entries(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield the origin, word and numbers of each vector. All must be as wide as the first."""
    files = FileFinder()
    files.add(path)
    if len(files.documents) > 1:
        raise BadInput(f"--vectors {path}: holds {len(files.documents)} files; extract one")
    declared_count = None
    width = 0
    count = 0
    for number, line in files.documents[0].lines(encoding=None, newline="\n"):
        origin = f"--vectors {path}, line {number}"
        line = line.rstrip(" \t\r").replace("\t", " ")
        if number == 1 and re.fullmatch(r"\d+ \d+", line):  # word2vec's and fastText's header
            declared_count, width = map(int, line.split())
        elif line:
            spaces = line.count(" ")
            width = width or spaces
            # A few of GloVe's words contain spaces, but none ends in a decimal number.
            *word_parts, numbers = line.split(" ", max(spaces + 1 - width, 1))
            is_too_wide = len(word_parts) > 1 and re.fullmatch(
                r"-?\d+\.\d+(e-?\d+)?", word_parts[-1]
            )
            if not width or spaces < width or is_too_wide:
                raise BadInput(
                    f"{origin}: is not a word followed by {width or 'its'} numbers; the file is "
                    "damaged, or is not in the text format of GloVe, word2vec or fastText"
                )
            count += 1
            yield origin, " ".join(word_parts), numbers
    if not count or declared_count not in (None, count):
        expected = f" of the {declared_count:,} that its first line gives" if declared_count else ""
        raise BadInput(f"--vectors {path}: has {count:,} vectors{expected}; use another copy")


def _download(name: str, file: str) -> Path:
    hub = errors.import_extra(
        "huggingface_hub", "vectors", f"--vectors {name}, which is no file here,"
    )
    try:
        return Path(hub.hf_hub_download(name, file))
    except Exception as error:  # The types differ between versions, and with the HTTP library.
        raise BadInput(
            f"--vectors {name}: is not a file or folder, and the hub gave no {file} for it "
            f"({type(error).__name__}); check the name and the network, or give a folder"
        ) from None


def _read_model(name: str, tokenizer_file: Path, weight_files: list[Path]) -> TokenVectors:
    import safetensors

    if not (tokenizer_file.is_file() and weight_files):
        raise BadInput(
            f"--vectors {name}: needs a tokenizer.json and a .safetensors file; give a model's "
            "folder, or one text file of vectors"
        )
    try:
        tokenizer_json = tokenizer_file.read_text(encoding="utf-8")
        vocab_size = max(load_tokenizer(tokenizer_json).tokenizer.get_vocab().values()) + 1
    except BadInput:
        raise
    except Exception as error:  # The library raises plain exceptions.
        raise BadInput(f"--vectors {name}: its tokenizer.json is damaged ({error})") from None
    try:
        table = _embedding_table(name, weight_files, vocab_size)
    except safetensors.SafetensorError as error:
        raise BadInput(f"--vectors {name}: its table is cut short or damaged ({error})") from None
    return TokenVectors(_standardized(table, name), tokenizer_json)


def _embedding_table(name: str, weight_files: list[Path], vocab_size: int) -> np.ndarray:
    """Find the matrix with a row for each token, preferring an embedding to an output layer."""
    import ml_dtypes  # noqa: F401 (importing it adds bfloat16 to NumPy)
    import safetensors

    max_rows = vocab_size + min(MAX_PADDING_ROWS, vocab_size // 8)
    candidates = []
    for path in weight_files:
        with safetensors.safe_open(path, framework="numpy") as file:
            for key in file.keys():  # noqa: SIM118
                shape = file.get_slice(key).get_shape()
                if len(shape) == 2 and vocab_size <= shape[0] <= max_rows:
                    rank = (not EMBEDDING_NAME.search(key), shape[0])
                    candidates.append((rank, key, path))
    if not candidates:
        raise BadInput(
            f"--vectors {name}: has no table with a row for each of its tokenizer's "
            f"{vocab_size:,} tokens; give the two files of one model"
        )
    _, key, path = min(candidates)
    with safetensors.safe_open(path, framework="numpy") as file:
        return file.get_tensor(key)[:vocab_size].astype(np.float32)


def _standardized(table: np.ndarray, name: str) -> np.ndarray:
    """Centre and scale the vectors, so that the same settings suit those of any source."""
    table -= table.mean(axis=0)
    norm = np.sqrt(np.einsum("ij,ij->i", table, table).mean())
    if not 0 < norm < np.inf:
        raise BadInput(f"--vectors {name}: its vectors are all alike or not finite; use others")
    return (table * (NORM / norm)).astype(np.float16)
