"""Exports a vocabulary as Hugging Face's tokenizer.json, where that gives exactly the same ids."""

from typing import Any

from rnn7.data.tokenizers import SPACE, Bpe, Characters, Whitespace
from rnn7.data.vocabulary import END, SPECIALS, UNKNOWN, Vocabulary

Json = dict[str, Any]

# `str.split` splits at these and at a line break. The `\s` of other libraries differs from them.
BLANKS = "".join(char for char in map(chr, range(0x3001)) if char.isspace() and char != "\n")


def describe(vocabulary: Vocabulary, max_length: int | None = None) -> Json | None:
    """Return the content of a tokenizer.json that encodes as the vocabulary does.

    With `max_length`, it reads text as a prompt is read: whitespace is collapsed, and the tokens
    are truncated. The result is None for the word tokenizers, whose
    punctuation tokens depend on their neighbours.
    """
    tokenizer = vocabulary.tokenizer
    ids = {token: index for index, token in enumerate(vocabulary.tokens)}
    model: Json = {"type": "BPE", "vocab": ids, "unk_token": SPECIALS[UNKNOWN], "merges": []}
    normalizers: list[Json] = [{"type": "NFC"}]
    pre_tokenizers = [_split("\n", "Isolated")]
    decoders: list[Json] = [{"type": "Fuse"}]
    truncation = None
    if max_length:
        normalizers += [_replace(f"[\n{BLANKS}]+", " "), _replace(r"\A | \z", "")]
        truncation = {
            "direction": "Right",
            "max_length": max_length,
            "strategy": "LongestFirst",
            "stride": 0,
        }
    if isinstance(tokenizer, Whitespace):
        model = {"type": "WordLevel", "vocab": ids, "unk_token": SPECIALS[UNKNOWN]}
        pre_tokenizers.append(_split(f"[{BLANKS}]+", "Removed"))
        decoders = []
    elif isinstance(tokenizer, Bpe) and ids.keys() == {SPECIALS[END], *tokenizer.inventory()}:
        model |= {"merges": _merges(tokenizer.inventory()), "fuse_unk": True}
        # SentencePiece begins each line with a space, unless the line is empty.
        normalizers += [{"type": "Prepend", "prepend": " "}, _replace("\n", "\n ")]
        normalizers += [_replace(r"(?<![^\n]) (?![^\n])", ""), _replace(" ", SPACE)]
        strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
        decoders = [_replace(SPACE, " "), *decoders, _replace("\n ", "\n"), strip]
    elif not isinstance(tokenizer, Characters):
        return None
    return {
        "version": "1.0",
        "truncation": truncation,
        "padding": None,
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": pre_tokenizers},
        "post_processor": None,
        "decoder": {"type": "Sequence", "decoders": decoders} if decoders else None,
        "model": model,
    }


def _merges(subwords: list[str]) -> list[tuple[str, str]]:
    """List the merges by priority. SentencePiece merges any two subwords that make a third."""
    known = set(subwords) - {SPECIALS[UNKNOWN]}
    return [
        (subword[:cut], subword[cut:])
        for subword in subwords
        for cut in range(1, len(subword))
        if known.issuperset([subword, subword[:cut], subword[cut:]])
    ]


def _replace(pattern: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _split(pattern: str, behavior: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}
