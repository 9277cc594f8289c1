"""A vocabulary in the form of Hugging Face's tokenizer.json, where that gives the very same ids."""

from typing import Any

from rnn7.data.tokenizers import SPACE, Bpe, Characters, Whitespace
from rnn7.data.vocabulary import END, SPECIALS, UNKNOWN, Vocabulary

Json = dict[str, Any]

# What `str.split` splits at, as part of a character class. Other libraries' `\s` differs from it.
BLANKS = "".join(each for each in map(chr, range(0x3001)) if each.isspace() and each != "\n")


def described(vocabulary: Vocabulary, most: int | None = None) -> Json | None:
    """It encodes as the vocabulary does or, given `most`, as a prompt is read: tidied and cut.

    There is none for words, whose marks depend on their neighbours, or for two vocabularies.
    """
    tokenizer, ids = vocabulary.tokenizer, {it: at for at, it in enumerate(vocabulary.tokens)}
    normalizers: list[Json] = [{"type": "NFC"}]
    if most:
        normalizers += [_replace(f"[\n{BLANKS}]+", " "), _replace(r"\A | \z", "")]
    model: Json = {"type": "BPE", "vocab": ids, "unk_token": SPECIALS[UNKNOWN], "merges": []}
    splits, decoders = [_split("\n", "Isolated")], [{"type": "Fuse"}]
    if vocabulary.source:
        return None
    if isinstance(tokenizer, Whitespace):
        model = {"type": "WordLevel", "vocab": ids, "unk_token": SPECIALS[UNKNOWN]}
        splits, decoders = [*splits, _split(f"[{BLANKS}]+", "Removed")], []
    elif isinstance(tokenizer, Bpe) and ids.keys() == {SPECIALS[END], *tokenizer.inventory()}:
        model |= {"merges": _merges(tokenizer.inventory()), "fuse_unk": True}
        # Each line that is not empty begins with a space.
        normalizers += [{"type": "Prepend", "prepend": " "}, _replace("\n", "\n ")]
        normalizers += [_replace(r"(?<![^\n]) (?![^\n])", ""), _replace(" ", SPACE)]
        strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
        decoders = [_replace(SPACE, " "), *decoders, _replace("\n ", "\n"), strip]
    elif not isinstance(tokenizer, Characters):
        return None
    cut = {"direction": "Right", "max_length": most, "strategy": "LongestFirst", "stride": 0}
    return {
        "version": "1.0",
        "truncation": cut if most else None,
        "padding": None,
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
        "post_processor": None,
        "decoder": {"type": "Sequence", "decoders": decoders} if decoders else None,
        "model": model,
    }


def _merges(pieces: list[str]) -> list[tuple[str, str]]:
    """SentencePiece joins any two pieces that make a third, and lists the likeliest first."""
    known = set(pieces) - {SPECIALS[UNKNOWN]}
    halves = ((it[:at], it[at:]) for it in pieces if it in known for at in range(1, len(it)))
    return [each for each in halves if known.issuperset(each)]


def _replace(pattern: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _split(pattern: str, behavior: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}
