"""Recognises the names of the train, validation and test splits, in paths and in cells."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from rnn7.data.files import CODE, Document, lower_words
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

SPELLINGS = {"train": "train(ing)?", "valid": "val(id(ation)?)?|dev", "test": "test(ing)?"}
CELL_SYNONYMS = {"eval": "valid", "evaluation": "valid", "holdout": "test", "heldout": "test"}
WHOLE_NAME = r"^({})[-_ ]?(set|data)?(\.|$)"  # as in `train.txt` or `test_set`
WORD_IN_NAME = r"(?<![a-z])({})(set|data)?(?![a-z])"  # as in `ptb.train.txt`
MAX_CELL_LENGTH = 20  # characters; a longer cell names no split


def by_split(documents: Sequence[Document]) -> dict[str, list[Document]]:
    """Sort files into train, valid, test and unused. Without two splits, all are for training."""
    root = os.path.commonpath([PurePosixPath(document.path).parent for document in documents])
    paths = [PurePosixPath(document.path).relative_to(root).parts for document in documents]
    all_name_a_split = all(map(_split_of_path, paths))
    names = []
    exact_names = []
    for document, parts in zip(documents, paths, strict=True):
        is_code = document.name.suffix in CODE
        # In a folder of code, `train.py` and `test_model.py` are just files.
        names.append(_split_of_path(parts[:-1] if is_code and not all_name_a_split else parts))
        exact_names.append(None if is_code else _first_split(parts, WHOLE_NAME))
    if "train" not in names:  # Then it consists of the files that are not named exactly.
        names = [name or "train" for name in exact_names]
    if "train" not in names or not {"valid", "test"}.intersection(names):
        names = ["train"] * len(names)
    splits: dict[str, list[Document]] = {name: [] for name in (*SPELLINGS, "unused")}
    for document, name in zip(documents, names, strict=True):
        splits[name or "unused"].append(document)
    return splits


def is_held_out(document: Document) -> bool:
    """Return whether a file's name alone says that it is not for training."""
    return _first_split([document.name.name], WHOLE_NAME) in ("valid", "test")


def is_split(word: str) -> bool:
    return _first_split([word], WHOLE_NAME) is not None


@lru_cache(maxsize=1024)
def split_named(cell: str) -> str | None:
    """Return the split that a cell or a key names, if it holds nothing but that name."""
    word = unicodedata.normalize("NFKC", cell).strip(" .").lower()
    if len(word) > MAX_CELL_LENGTH or "." in word:
        return None
    return CELL_SYNONYMS.get(re.sub("[-_ ]", "", word)) or _first_split([word], WHOLE_NAME)


def several_splits(origin: str, names: Iterable[str]) -> BadInput:
    """Return the error for a JSON object whose test split would otherwise be trained on."""
    return BadInput(f"{origin}: holds the splits {listed(names)}; save each as a file of its own")


def _split_of_path(parts: Sequence[str]) -> str | None:
    return _first_split(parts, WHOLE_NAME) or _first_split(parts, WORD_IN_NAME)


def _first_split(names: Sequence[str], pattern: str) -> str | None:
    """Return the split of the first name in which the pattern finds exactly one."""
    for name in names:
        matches = [
            split
            for split, spelling in SPELLINGS.items()
            if re.search(pattern.format(spelling), lower_words(name))
        ]
        if len(matches) == 1:
            return matches[0]
    return None
