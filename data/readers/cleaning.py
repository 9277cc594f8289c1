"""Removes what a service added to messages: HTML, citation marks and fixed endings."""

import itertools
import re
from collections.abc import Iterator, Sequence
from html.parser import HTMLParser

from rnn7.data.readers.messages import USER, Conversation, Message
from rnn7.data.reading import Reading

# OpenAI's first fine-tuning format ended each prompt with a separator, and each reply with a stop.
MARKERS = r"#{3,}|[-=]{3,}>?|\*{3}|\+{3}|&{3}|\${3}|@{3}|%{3}|<\|endoftext\|>"
PROMPT_ENDING = re.compile(rf"({MARKERS}|(?<=\s)[-=]>)\Z")
REPLY_ENDING = re.compile(rf"({MARKERS}|(?<!THE)\sEND|\[END\]|<END>)\Z")
MAX_ENDING_LENGTH = 40
SAMPLED_PAIRS = 100
MIN_ENDING_SHARE = 0.9

CITATION = (
    r"\ue200[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]|【[\d:]+†[^【】]*】"
    r"|:contentReference\[oaicite:\d+\]\{index=\d+\}"
)
CITATIONS = re.compile(rf"(?: (?=(?:{CITATION})++[.,;:!?]))?(?:{CITATION})+")
# These two marks hold words of the sentence: a name, and the title of a link.
ENTITY = re.compile(r'\ue200\w*entity\ue202\[\s*"[^"]*",\s*"([^"]*)"[^\ue200\ue201]*\ue201')
LINK = re.compile(r"\ue200(?:url|link_title)\ue202([^\ue200-\ue202]*)\ue202[^\ue200\ue201]*\ue201")
CHATGPT_PAGE = re.compile(r'\s*(<div[^<>]*>\s*){0,9}<div class="[^"]*\bmarkdown prose\b')
PARAGRAPHS = re.compile(r"\s*(<div>\s*)?<p>.*</(p|ol|ul|pre|div)>\s*", re.DOTALL)
ASKS_FOR_HTML = re.compile(r"html|markup|\btags?\b|</?\w+[ >]", re.IGNORECASE)
BLOCK_TAGS = set("p div br hr li ol ul tr td th blockquote h1 h2 h3 h4 h5 h6".split())


def without_surrogates(text: str) -> str:
    """Drops unpaired surrogates, which JSON can spell but no encoding can write."""
    return text.encode(errors="ignore").decode()


def without_fixed_endings(
    conversations: Iterator[Conversation], reading: Reading
) -> Iterator[Conversation]:
    """Removes the endings that nearly all of one file's first pairs share.

    An ending that only some pairs have is kept, so a reply may still end in the word END.
    """
    sample = list(itertools.islice(conversations, 1))
    if sample and any(_endings(sample[0])):
        sample += itertools.islice(conversations, SAMPLED_PAIRS)
    separator = _shared_ending([_endings(conversation)[0] for conversation in sample])
    stop = _shared_ending([_endings(conversation)[1] for conversation in sample])
    has_endings = bool(separator or (stop and len(sample) > 1))
    for conversation in itertools.chain(sample, conversations):
        if has_endings and len(conversation.messages) == 2:
            example = f"{separator} {stop}".strip()
            reading.report.skip("the same ending on every pair", conversation.origin, example)
            messages = [
                message._replace(text=message.text.rstrip().removesuffix(ending))
                for message, ending in zip(conversation.messages, (separator, stop), strict=True)
            ]
            conversation = conversation._replace(messages=messages)
        yield conversation


def _endings(conversation: Conversation) -> tuple[str, str]:
    """Returns a pair's separator and stop. Each is empty if the pair does not have it."""
    if len(conversation.messages) != 2:
        return "", ""
    prompt, reply = conversation.messages
    separator = PROMPT_ENDING.search(prompt.text.rstrip()[-MAX_ENDING_LENGTH:])
    stop = REPLY_ENDING.search(reply.text.rstrip()[-MAX_ENDING_LENGTH:])
    return separator[0] if separator else "", stop[0].strip() if stop else ""


def _shared_ending(endings: Sequence[str]) -> str:
    if endings and endings.count(endings[0]) >= MIN_ENDING_SHARE * len(endings):
        return endings[0]
    return ""


def without_markup(text: str, message: Message, prompt: str) -> str:
    """Removes ChatGPT's citation marks, and the HTML of its web page, which ShareGPT kept.

    HTML that the user typed or asked for is left as it is.
    """
    is_html_reply = (
        message.speaker == "gpt" and PARAGRAPHS.fullmatch(text) and not ASKS_FOR_HTML.search(prompt)
    )
    if is_html_reply or (message.role != USER and CHATGPT_PAGE.match(text)):
        parser = _HtmlToMarkdown()
        parser.feed(text.replace("<![", "&lt;!["))  # some Pythons raise on an unknown section
        parser.close()
        text = "".join(parser.output)
    if text.isascii() and "oaicite" not in text:
        return text
    return CITATIONS.sub("", LINK.sub(r"\1", ENTITY.sub(r"\1", text)))


class _HtmlToMarkdown(HTMLParser):
    """Collects the text of a page, and writes its lists and code as Markdown does."""

    def __init__(self) -> None:
        super().__init__()
        self.output: list[str] = []
        self.next_numbers: list[int | None] = []  # one for each open list; None for bullets
        self.code_start: int | None = None  # the index in `output` of the open code block

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in BLOCK_TAGS:
            self.output.append("\n")
        if tag == "pre":
            self.output.append("\n```\n")
            self.code_start = len(self.output)
        elif tag == "code" and self.code_start is not None:
            del self.output[self.code_start :]  # the block's heading: its language and "Copy code"
        elif tag == "code":
            self.output.append("`")
        elif tag == "ul":
            self.next_numbers.append(None)
        elif tag == "ol":
            start = re.fullmatch(r"\d{1,9}", dict(attrs).get("start") or "")
            self.next_numbers.append(int(start[0]) if start else 1)
        elif tag == "li" and self.next_numbers and self.next_numbers[-1] is not None:
            self.output.append(f"{self.next_numbers[-1]}. ")
            self.next_numbers[-1] += 1
        elif tag == "li":
            self.output.append("- ")

    def handle_endtag(self, tag: str) -> None:
        if tag in BLOCK_TAGS:
            self.output.append("\n")
        if tag == "pre":
            self.output.append("\n```\n")
            self.code_start = None
        elif tag == "code" and self.code_start is None:
            self.output.append("`")
        elif tag in ("ol", "ul") and self.next_numbers:
            self.next_numbers.pop()

    def handle_data(self, data: str) -> None:
        self.output.append(data)
