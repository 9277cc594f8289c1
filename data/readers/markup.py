"""What ChatGPT's page and export put among the words of a message."""

import re
from html.parser import HTMLParser

from rnn7.data.readers.messages import USER, Message

MARK = (
    r"\ue200[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]|【[\d:]+†[^【】]*】"
    r"|:contentReference\[oaicite:\d+\]\{index=\d+\}"
)
MARKS = re.compile(rf"(?: (?=(?:{MARK})++[.,;:!?]))?(?:{MARK})+")
# These two stand for words of the sentence: a name, and the title of a link.
ENTITY = re.compile(r'\ue200\w*entity\ue202\[\s*"[^"]*",\s*"([^"]*)"[^\ue200\ue201]*\ue201')
LINK = re.compile(r"\ue200(?:url|link_title)\ue202([^\ue200-\ue202]*)\ue202[^\ue200\ue201]*\ue201")
PAGE = re.compile(r'\s*(<div[^<>]*>\s*){0,9}<div class="[^"]*\bmarkdown prose\b')
PARAGRAPHS = re.compile(r"\s*(<div>\s*)?<p>.*</(p|ol|ul|pre|div)>\s*", re.DOTALL)
ABOUT_HTML = re.compile(r"html|markup|\btags?\b|</?\w+[ >]", re.IGNORECASE)
BLOCKS = set("p div br hr li ol ul tr td th blockquote h1 h2 h3 h4 h5 h6".split())


def words(text: str, message: Message, prompt: str) -> str:
    """ShareGPT kept each reply as the page had it. HTML that was typed or asked for stays."""
    bare = message.speaker == "gpt" and PARAGRAPHS.fullmatch(text) and not ABOUT_HTML.search(prompt)
    if bare or (message.role != USER and PAGE.match(text)):
        page = _Page()
        page.feed(text.replace("<![", "&lt;!["))  # some Pythons raise on an unknown section
        page.close()
        text = "".join(page.pieces)
    if text.isascii() and "oaicite" not in text:
        return text
    return MARKS.sub("", LINK.sub(r"\1", ENTITY.sub(r"\1", text)))


class _Page(HTMLParser):
    """Gives the text, with lists and code as Markdown has them."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.lists: list[int | None] = []  # the next number of each one that is open
        self.block: int | None = None  # where the open block of code begins

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in BLOCKS:
            self.pieces.append("\n")
        if tag == "pre":
            self.pieces.append("\n```\n")
            self.block = len(self.pieces)
        elif tag == "code" and self.block is not None:
            del self.pieces[self.block :]  # its heading: the language, and "Copy code"
        elif tag == "code":
            self.pieces.append("`")
        elif tag in ("ol", "ul"):
            start = re.fullmatch(r"\d{1,9}", dict(attrs).get("start") or "")
            self.lists.append(None if tag == "ul" else int(start[0]) if start else 1)
        elif tag == "li" and self.lists and (number := self.lists[-1]) is not None:
            self.pieces.append(f"{number}. ")
            self.lists[-1] = number + 1
        elif tag == "li":
            self.pieces.append("- ")

    def handle_endtag(self, tag: str) -> None:
        if tag in BLOCKS:
            self.pieces.append("\n")
        if tag == "pre":
            self.pieces.append("\n```\n")
            self.block = None
        elif tag == "code" and self.block is None:
            self.pieces.append("`")
        elif tag in ("ol", "ul"):
            del self.lists[-1:]

    def handle_data(self, data: str) -> None:
        self.pieces.append(data)
