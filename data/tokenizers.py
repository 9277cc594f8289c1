"""Splits a line into tokens, and joins tokens back into a line."""

import base64
import io
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from typing import Any

import regex

from rnn7.system import errors

CACHED_CHUNKS = 2**17


class Tokenizer(ABC):
    name: str
    model = ""  # what the tokenizer has learned, as text for the model file
    case_marks: tuple[str, ...] = ()  # tokens that only capitalise the next token

    @abstractmethod
    def split(self, line: str) -> Sequence[str]: ...

    @abstractmethod
    def join(self, tokens: Sequence[str]) -> str: ...

    def split_lines(self, text: str) -> Sequence[str]:
        """Split a text of several lines, in which each line break is a token."""
        return [token for line in text.split("\n") for token in (*self.split(line), "\n")][:-1]

    def cut(self, tokens: Sequence[str], length: int) -> Sequence[str]:
        """Truncate to `length` tokens, or to one more if a case mark would lose its word."""
        if len(tokens) > length and tokens[length - 1] in self.case_marks:
            length += 1
        return tokens[:length]

    def key(self, token: str) -> str:
        """Normalise a token. Tokens with the same key share an entry in the vocabulary."""
        return token

    def fallback_key(self, token: str) -> str:
        """Normalise further. An unknown token is read as a known one with the same result."""
        return token

    def inventory(self) -> list[str]:
        """Return the tokens that belong in the vocabulary even if the training text lacks them."""
        return []


class Characters(Tokenizer):
    name = "char"

    def split(self, line: str) -> Sequence[str]:
        return line

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)

    def split_lines(self, text: str) -> Sequence[str]:
        return text


class Whitespace(Tokenizer):
    name = "whitespace"

    def split(self, line: str) -> Sequence[str]:
        return line.split()

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


JOINER = "￭"  # As in OpenNMT, it shows that a token has no space on that side.
SPACE = "▁"  # As in SentencePiece, it is a space within or as a token.
# These scripts are written without spaces between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー▁"
LETTERS = rf"[[\p{{L}}\p{{N}}_]--[{UNSPACED}]][[\w\p{{N}}\u200c\u200d]--[{UNSPACED}]]*"
# In a row of flag emoji, `\X` alone would take quadratic time: it counts back over all of them.
FLAG_IN_A_ROW = r"[🇦-🇿]{2}(?=[🇦-🇿])"
PIECE = regex.compile(
    rf"(?V1)(?P<word><unk>|{LETTERS}(?:(?:['’-]|(?<=\d)[.,:](?=\d)){LETTERS})*)"
    rf"|(?P<unspaced>(?=[{UNSPACED}])\X)"
    rf"|(?P<punctuation>\.{{2,}}|-{{2,}}|{FLAG_IN_A_ROW}|\X)"
)
IS_UNSPACED = regex.compile(f"[{UNSPACED}]")
SPACE_BY_UNSPACED = regex.compile(
    rf"(?=\s)(?<!\s)(?:(?<=[{UNSPACED}]\p{{M}}*)\s+|\s++(?=[{UNSPACED}]))"
)
SENTENCE_START = regex.compile(r"(?:^\W*|(?<!\.|\b\w)\. |[?!] )\K\p{Ll}(?!\w*\p{Lu})")


class Words(Tokenizer):
    """Splits text of any script into words and punctuation.

    Punctuation carries a JOINER on each side where it has no space, so joining restores the
    spacing. A script that is written without spaces gives a token for each character, and a SPACE
    token for a space next to one.
    """

    name = "word"

    def split(self, line: str) -> Sequence[str]:
        if not line.isascii():
            line = SPACE_BY_UNSPACED.sub(SPACE, line.replace(JOINER, "■").strip())
        return list(itertools.chain.from_iterable(map(_cached_word_tokens, line.split())))

    def join(self, tokens: Sequence[str]) -> str:
        marked = (
            JOINER + token + JOINER if IS_UNSPACED.match(token) else token for token in tokens
        )
        line = re.sub(f" ?{JOINER} ?", "", " ".join(marked)).replace(SPACE, " ")
        return SENTENCE_START.sub(lambda match: match[0].title(), line)

    def key(self, token: str) -> str:
        return token.lower().replace("’", "'")

    def fallback_key(self, token: str) -> str:
        return token.strip(JOINER)


def _word_tokens(chunk: str) -> tuple[str, ...]:
    """Tokenize a chunk, which is a stretch of text without whitespace."""
    if chunk.isascii() and chunk.isalnum():
        return (chunk,)
    matches = list(PIECE.finditer(chunk))
    tokens = []
    for index, match in enumerate(matches):
        token = match[0]
        if match.lastgroup == "punctuation":
            if index > 0:
                token = JOINER + token
            if index + 1 < len(matches) and matches[index + 1].lastgroup == "word":
                token += JOINER
        tokens.append(token)
    return tuple(tokens)


_cached_word_tokens = lru_cache(maxsize=CACHED_CHUNKS)(_word_tokens)

CAPITAL = "⇧"
UPPER = "⇪"
# These characters would be mistaken for the tokenizer's own symbols, or cannot occur in a chunk.
NEEDS_ESCAPE = regex.compile(rf"([\s\p{{Cc}}{JOINER}{SPACE}{CAPITAL}{UPPER}]|<(?=(?i:unk)>))")
ESCAPED = re.compile(rf"{JOINER}U\+([0-9A-F]+){JOINER}")


class Cased(Tokenizer):
    """Splits like `Words`, but losslessly: joining restores any text exactly.

    A word in capitals, or with a first capital, becomes a case mark and the word in lower case,
    so it needs no entry of its own in the vocabulary. Other spellings, such as `McCoy`, do.
    """

    name = "cased"
    case_marks = (CAPITAL, UPPER)

    def split(self, line: str) -> Sequence[str]:
        chunks = line.split(" ")
        if line.isascii() and line.isprintable() and "" not in chunks and "<" not in line:
            return list(itertools.chain.from_iterable(map(_cased_tokens, chunks)))
        tokens = list(_cased_tokens(chunks[0]))
        for left, right in itertools.pairwise(map(_cased_tokens, chunks)):
            # A space needs a token of its own wherever `join` would not put one.
            if not left or not right or _takes_no_spaces(left[-1]) or _takes_no_spaces(right[0]):
                tokens.append(SPACE)
            tokens += right
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        parts = []
        case_mark = ""
        space_may_follow = False
        for token in tokens:
            if token in self.case_marks:
                case_mark = token
                continue
            takes_spaces = not _takes_no_spaces(token)
            if space_may_follow and takes_spaces and not token.startswith(JOINER):
                parts.append(" ")
            if escape := ESCAPED.fullmatch(token):
                parts.append(chr(int(escape[1], 16)))
            else:
                parts.append(_apply_case(token.strip(JOINER).replace(SPACE, " "), case_mark))
            case_mark = ""
            space_may_follow = takes_spaces and not token.endswith(JOINER)
        return "".join(parts)

    def fallback_key(self, token: str) -> str:
        return token.strip(JOINER).lower().replace("’", "'")


@lru_cache(maxsize=CACHED_CHUNKS)
def _cased_tokens(chunk: str) -> tuple[str, ...]:
    tokens: list[str] = []
    parts = [chunk] if chunk.isalnum() else NEEDS_ESCAPE.split(chunk)
    for index, part in enumerate(parts):
        if index % 2 == 1:  # `split` puts the characters that matched at the odd indices.
            tokens.append(f"{JOINER}U+{ord(part):04X}{JOINER}")
        else:
            for token in _word_tokens(part):
                tokens += _factor_out_case(token)
    return tuple(tokens)


def _factor_out_case(token: str) -> tuple[str, ...]:
    """Return a case mark and the token in lower case, if these restore it, or else the token."""
    lower = token.lower()
    if lower != token and token[0].isalnum():
        for case_mark in (CAPITAL, UPPER):
            if _apply_case(lower, case_mark) == token:
                return case_mark, lower
    return (token,)


def _apply_case(word: str, case_mark: str) -> str:
    if case_mark == UPPER:
        return word.upper()
    if case_mark == CAPITAL:
        return word[:1].upper() + word[1:]
    return word


def _takes_no_spaces(token: str) -> bool:
    """Return whether a token joins both its neighbours without a space, whatever they are."""
    return not token.isascii() and bool(IS_UNSPACED.match(token) or ESCAPED.fullmatch(token))


class Bpe(Tokenizer):
    """Splits into subwords, by SentencePiece's byte-pair encoding over characters."""

    name = "bpe"
    DEFAULT_SIZE = 8000
    SAMPLE_LINES = 200_000  # that the subwords are learned from
    SAMPLE_LINE_LENGTH = 1000  # A longer line counts as several.

    def __init__(self, model: str) -> None:
        self.model = model
        proto = base64.b64decode(model)
        self._processor = _sentencepiece().SentencePieceProcessor(model_proto=proto)

    @classmethod
    def learn(cls, lines: Iterable[str], vocab_size: int) -> "Bpe":
        trainer = _sentencepiece().SentencePieceTrainer
        short_lines = (
            line[start : start + cls.SAMPLE_LINE_LENGTH]
            for line in lines
            for start in range(0, len(line), cls.SAMPLE_LINE_LENGTH)
        )
        sample = list(itertools.islice(short_lines, cls.SAMPLE_LINES))
        if not any(map(str.strip, sample)):
            raise errors.BadInput("--tokenizer bpe: there is no text to learn from; check --data")
        size = vocab_size or cls.DEFAULT_SIZE
        characters = set("".join(sample)) | {" "}
        min_size = len(characters) + 2  # with <unk> and <eos>
        if size < min_size:
            raise errors.BadInput(
                f"--maxVocabSize {size}: BPE needs at least {min_size} for this text"
            )
        model = io.BytesIO()
        trainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type="bpe",
            vocab_size=size - 1,  # The vocabulary adds <eos>.
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
        return cls(base64.b64encode(model.getvalue()).decode())

    def keeping(self, subwords: Container[str]) -> "Bpe":
        """Drops the other subwords, except for single characters and the unknown token.

        The model is a protobuf that begins with a record for each subword: a tag, a length of one
        byte, and so many bytes.
        """
        proto, start, kept = base64.b64decode(self.model), 0, []
        for number, subword in enumerate(self.inventory()):
            end = start + 2 + proto[start + 1]
            if len(subword) == 1 or subword in subwords or self._processor.is_unknown(number):
                kept.append(proto[start:end])
            start = end
        return Bpe(base64.b64encode(b"".join(kept) + proto[start:]).decode())

    def split(self, line: str) -> Sequence[str]:
        return list(self._processor.encode(line, out_type=str))

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens).replace(SPACE, " ").removeprefix(" ")

    def inventory(self) -> list[str]:
        return list(map(self._processor.id_to_piece, range(self._processor.get_piece_size())))


def _sentencepiece() -> Any:
    return errors.import_extra("sentencepiece", "bpe", "--tokenizer bpe")


class Neuralconvo(Tokenizer):
    """Splits as a Torch7 model did: over bytes (held as Latin-1), dropping hyphens and tags."""

    name = "neuralconvo"
    PIECE = re.compile(r"\s+|-+|<.*?>|([A-Za-z0-9]+|\.+|.)", re.ASCII | re.DOTALL)
    PIECE_WITHOUT_TAGS = re.compile(PIECE.pattern.replace("<.*?>|", ""), PIECE.flags)

    def split(self, line: str) -> Sequence[str]:
        # No tag can end after the last `>`, so no `<` there needs to search the rest of the line.
        head, bracket, tail = line.encode().decode("latin-1").rpartition(">")
        tokens = self.PIECE.findall(head + bracket) + self.PIECE_WITHOUT_TAGS.findall(tail)
        return [token for token in tokens if token]

    def join(self, tokens: Sequence[str]) -> str:
        line = re.sub(r" (?=[,:;.?!])", "", " ".join(tokens))
        line = re.sub(r" ?' ?", "'", line)
        line = re.sub(r" (?=[\x80-\xbf])", "", line)  # Rejoin the bytes of a UTF-8 character.
        line = line.encode("latin-1").decode(errors="replace")
        return _apply_case(line, CAPITAL)

    def key(self, token: str) -> str:
        return token.lower() if token.isascii() else token


RULE_BASED: dict[str, type[Tokenizer]] = {
    tokenizer.name: tokenizer for tokenizer in (Characters, Whitespace, Words, Cased, Neuralconvo)
}
NAMES = ("cased", "word", "char", "whitespace", "bpe")  # that a new model may use


def new_tokenizer(name: str, lines: Iterable[str], vocab_size: int) -> Tokenizer:
    """Make a tokenizer for a new model. Only BPE reads the training `lines`."""
    return Bpe.learn(lines, vocab_size) if name == Bpe.name else RULE_BASED[name]()


def saved_tokenizer(name: str, model: str) -> Tokenizer:
    return Bpe(model) if name == Bpe.name else RULE_BASED[name]()
