"""The project's Markdown, parsed: its blocks of code, its links, its anchors and the commands that it shows."""

import re
import shlex
from collections import Counter
from functools import cached_property
from itertools import groupby

from markdown_it import MarkdownIt

from e2e.stack.tools import CHECKOUT

_MARKDOWN = MarkdownIt().enable("table")


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text(encoding="utf-8")
        self._tokens = _MARKDOWN.parse(self.text)
        self._inline = [child for token in self._tokens for child in token.children or ()]

    def __repr__(self):
        return str(self.path).removeprefix(f"{CHECKOUT}/")

    def blocks(self, *languages):
        return [token.content for token in self._tokens if token.type == "fence" and token.info in languages]

    @cached_property
    def spans(self):
        """The text between backticks."""
        return [token.content for token in self._inline if token.type == "code_inline"]

    @cached_property
    def links(self):
        return [target for token in self._inline if (target := token.attrGet("href") or token.attrGet("src"))]

    @cached_property
    def anchors(self):
        """As GitHub derives them from the headings."""
        titles = [self._tokens[at + 1] for at, token in enumerate(self._tokens) if token.type == "heading_open"]
        texts = ("".join(child.content for child in title.children).lower() for title in titles)
        slugs = Counter(re.sub(r"[^\w\- ]", "", text).replace(" ", "-") for text in texts)
        return {f"{slug}-{number}" if number else slug for slug, count in slugs.items() for number in range(count)}

    @cached_property
    def session(self):
        """Each command of the `console` blocks, with the output that is shown under it."""
        steps = (step for block in self.blocks("console") for step in re.split(r"(?m)^\$ ", block)[1:])
        return [step.partition("\n")[::2] for step in steps]

    @cached_property
    def commands(self):
        """The words of each simple command in the `sh` and `console` blocks."""
        lines = [line for block in self.blocks("sh") for line in block.replace("\\\n", " ").splitlines()]
        return [words for line in [*lines, *(line for line, _ in self.session)] for words in _simple_commands(line)]


def _simple_commands(line):
    """Splits at `&&`, `|` and `;`, and leaves out redirections and the variables that are set for a command."""
    lexer = shlex.shlex(re.sub(r" > \S+", "", line), posix=True, punctuation_chars="&|;")
    lexer.whitespace_split = True
    for operator, group in groupby(lexer, key=lambda word: word in ("&&", "||", "|", ";")):
        words = list(group)
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        if words and not operator:
            yield words


PAGES = [Page(path) for path in sorted([*CHECKOUT.glob("*.md"), *(CHECKOUT / "docs").rglob("*.md")])]


def page(name):
    return Page(CHECKOUT / "docs" / name)
