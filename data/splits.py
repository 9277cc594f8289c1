"""Which split a file's path names, if any."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from rnn7.data.files import CODE, Document, lower_words
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

WORDS = {"train": "train(ing)?", "valid": "val(id(ation)?)?|dev", "test": "test(ing)?"}
OTHER_WORDS = {"eval": "valid", "evaluation": "valid", "holdout": "test", "heldout": "test"}


def by_split(documents: Sequence[Document]) -> dict[str, list[Document]]:
    """Sorts files into train, valid, test and unused. With no two splits, all are to train on."""
    top = os.path.commonpath([PurePosixPath(each.path).parent for each in documents])
    paths = [PurePosixPath(each.path).relative_to(top).parts for each in documents]
    is_code = [each.name.suffix in CODE for each in documents]
    # In a folder of code, `train.py` and `test_model.py` are just files.
    some_unnamed = not all(_split_of(parts) for parts in paths)
    paths = [
        parts[:-1] if code and some_unnamed else parts
        for parts, code in zip(paths, is_code, strict=True)
    ]
    names = [_split_of(parts) for parts in paths]
    if "train" not in names:  # the unnamed files are that split, if others are named outright
        named = [
            None if code else _split_of(parts, exact=True)
            for parts, code in zip(paths, is_code, strict=True)
        ]
        names = [each or "train" for each in named]
    if "train" not in names or not {"valid", "test"}.intersection(names):
        names = ["train"] * len(names)
    splits: dict[str, list[Document]] = {name: [] for name in (*WORDS, "unused")}
    for document, name in zip(documents, names, strict=True):
        splits[name or "unused"].append(document)
    return splits


def is_held_out(document: Document) -> bool:
    """Whether its name alone says that it is not for training."""
    return _split_of([document.name.name], exact=True) in ("valid", "test")


def is_split(word: str) -> bool:
    return _split_of([word], exact=True) is not None


@lru_cache(maxsize=1024)
def split_named(cell: str) -> str | None:
    """The split that a cell or a key names, and says no more than that."""
    word = unicodedata.normalize("NFKC", cell).strip(" .").lower()
    if len(word) > 20 or "." in word:
        return None
    return OTHER_WORDS.get(re.sub("[-_ ]", "", word)) or _split_of([word], exact=True)


def several_splits(origin: str, names: Iterable[str]) -> BadInput:
    """For one JSON object that holds them, whose test split would be trained on."""
    return BadInput(f"{origin}: holds the splits {listed(names)}; save each as a file of its own")


def _split_of(parts: Sequence[str], exact: bool = False) -> str | None:
    """A part that is the word outright comes before one that only holds it; then the outermost."""
    for pattern in (r"^({})[-_ ]?(set|data)?(\.|$)", r"(?<![a-z])({})(set|data)?(?![a-z])")[
        : 2 - exact
    ]:
        for part in parts:
            found = [
                name
                for name, word in WORDS.items()
                if re.search(pattern.format(word), lower_words(part))
            ]
            if len(found) == 1:
                return found[0]
    return None
