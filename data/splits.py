"""Recognises the names of the train, validation and test splits, in paths and in cells."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from rnn7.data.clips import is_sound
from rnn7.data.files import CODE, Document, lower_words
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

SPELLINGS = {"train": "train(ing)?", "valid": "val(id(ation)?)?|dev", "test": "test(ing)?"}
# A held-out split that no file has a usual name for may have one of these.
OTHER_SPELLINGS = {
    "valid": "testa|devel(opment)?|eval(uation)?",
    "test": "testb|tst|devtest|h[oe]ld[-_ ]?out|trec_10|eval(uation)?",
}
CELL_SYNONYMS = {"eval": "valid", "evaluation": "valid", "holdout": "test", "heldout": "test"}
WHOLE_NAME = r"^({})[-_ ]?(set|data)?(\.|$)"  # as in `train.txt` or `test_set`
WORD_IN_NAME = r"(?<![a-z])({})(set|data)?(?![a-z])"  # as in `ptb.train.txt`
HOLDOUT_WORD = "h[oe]ld[-_ ]?out"
HOLDOUT = re.compile(WHOLE_NAME.format(HOLDOUT_WORD))
UEA_FILE = re.compile(r"_(TRAIN|TEST)\.ts$")  # These hold series, and not TypeScript.
PROSE_SUFFIXES = ("", ".txt", ".md", ".rst", ".srt")
MAX_OTHERS_PER_TRAINING_TEXT = 2  # Among more texts, `train` is only a word in a title.
MAX_CELL_LENGTH = 20  # characters; a longer cell names no split

Parts = Sequence[str]  # the names on the way from the data's folder down to a file


def by_split(documents: Sequence[Document], has_classes: bool = False) -> dict[str, list[Document]]:
    """Sort files into train, valid, test and unused.

    Beside a file that is named as training data, a file whose path names no split is unused.
    With `has_classes`, a folder called `train` may instead be one class among others.
    """
    root = os.path.commonpath([PurePosixPath(document.path).parent for document in documents])
    paths = [PurePosixPath(document.path).relative_to(root).parts for document in documents]
    is_code = _are_code(documents)
    if not all(map(_split_of_path, paths)):  # Among code, `train.py` is just a file.
        paths = [parts[:-1] if code else parts for parts, code in zip(paths, is_code, strict=True)]
    names = [_split_of_path(parts) for parts in paths]
    if has_classes and _are_class_folders(documents, paths, names):
        names = ["train"] * len(names)
    elif "train" not in names or _is_collection(documents, paths, names):
        # Unless its name holds it out, a file is trained on.
        names = [
            "train" if code else _held_out_split(document, parts) or "train"
            for document, parts, code in zip(documents, paths, is_code, strict=True)
        ]
    elif sum(is_code) > len(documents) / 2 and not {"valid", "test"}.intersection(names):
        # A project's code is all trained on, even if it has a `training` package.
        names = ["train" if code else name for name, code in zip(names, is_code, strict=True)]
    if "train" not in names:
        names = ["train"] * len(names)
    splits: dict[str, list[Document]] = {name: [] for name in (*SPELLINGS, "unused")}
    for document, name in zip(documents, _with_other_spellings(paths, names), strict=True):
        splits[name or "unused"].append(document)
    return splits


def _held_out_split(document: Document, parts: Parts) -> str | None:
    """One word of a file's name gives its split, but a text's title may have `test` by chance."""
    if document.name.suffix in PROSE_SUFFIXES:
        return _exact_split(parts)
    is_holdout = re.search(WORD_IN_NAME.format(HOLDOUT_WORD), lower_words("/".join(parts)))
    return "test" if is_holdout else _split_of_path(parts)


def _are_code(documents: Sequence[Document]) -> list[bool]:
    """Return whether each file is source code. XML counts as data unless other code is there."""
    suffixes = {file.name.suffix for file in documents if not UEA_FILE.search(file.path)} & CODE
    if suffixes == {".xml"}:
        suffixes = set()
    return [file.name.suffix in suffixes and not UEA_FILE.search(file.path) for file in documents]


def _is_prose_or_clip(document: Document) -> bool:
    return document.name.suffix in PROSE_SUFFIXES or is_sound(document.path)


def _is_collection(
    documents: Sequence[Document], paths: Sequence[Parts], names: Sequence[str | None]
) -> bool:
    """Return whether the files are many texts, of which a few have `train` in their titles."""
    for document, parts, name in zip(documents, paths, names, strict=True):
        is_title = _is_prose_or_clip(document) and not _exact_split(parts[:1])
        if name == "train" and not is_title:
            return False
    are_many = names.count(None) > MAX_OTHERS_PER_TRAINING_TEXT * names.count("train")
    return are_many and not _has_held_out(paths, names)


def _are_class_folders(
    documents: Sequence[Document], paths: Sequence[Parts], names: Sequence[str | None]
) -> bool:
    """Return whether `train` is one of some folders of texts, as it is beside `bus` and `car`."""
    are_texts = all(map(_is_prose_or_clip, documents))
    if not are_texts or {len(parts) for parts in paths} != {2} or _has_held_out(paths, names):
        return False
    if not any(_split_of_path(parts[:1]) == "train" for parts in paths):
        return False
    # A training split of this shape has a file for each class, and those are not numbered.
    files = [parts[1] for parts, name in zip(paths, names, strict=True) if name == "train"]
    are_numbered = len(files) > 1 and all(re.search(r"\d", file) for file in files)
    other_folders = {parts[0] for parts, name in zip(paths, names, strict=True) if name is None}
    other_files = {parts[1] for parts, name in zip(paths, names, strict=True) if name is None}
    has_own_files = len(other_folders) > 1 and other_files.isdisjoint(files)
    return are_numbered or has_own_files or len(other_folders) > MAX_OTHERS_PER_TRAINING_TEXT


def _has_held_out(paths: Sequence[Parts], names: Sequence[str | None]) -> bool:
    return not {"valid", "test"}.isdisjoint(_with_other_spellings(paths, names))


def _with_other_spellings(paths: Sequence[Parts], names: Sequence[str | None]) -> list[str | None]:
    """Fill each absent held-out split with the unnamed files that spell it in another way."""
    names = list(names)
    for split, spelling in OTHER_SPELLINGS.items():
        if split in names:
            continue
        for index, parts in enumerate(paths):
            words = lower_words("/".join(parts))
            if names[index] is None and re.search(WORD_IN_NAME.format(spelling), words):
                names[index] = split
    return names


def _exact_split(parts: Parts) -> str | None:
    """Return the split that is the whole name of a file, or of a folder above it."""
    if any(HOLDOUT.match(lower_words(name)) for name in parts):
        return "test"
    return _first_split(parts, WHOLE_NAME)


def named_as_held_out(documents: Sequence[Document]) -> list[Document]:
    """Return the files, other than source code, with a word such as `test` in their names."""
    held_out = []
    for document, is_code in zip(documents, _are_code(documents), strict=True):
        parts = [PurePosixPath(document.path).name]
        if not is_code and _has_held_out([parts], [_split_of_path(parts)]):
            held_out.append(document)
    return held_out


def is_split(word: str) -> bool:
    return _exact_split([word]) is not None or word.lower() in ("eval", "testa", "testb")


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


def _split_of_path(parts: Parts) -> str | None:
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
