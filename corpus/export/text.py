"""Text from users and frameworks stays text, wherever it is written."""

import re
from functools import cache
from typing import Any


def printable(text: str) -> str:
    """Control characters are escaped, so that the text can neither end a comment nor drive a terminal."""
    return "".join(
        character if character.isprintable() or character in "\n\t" else repr(character)[1:-1] for character in text
    )


def code_span(text: object) -> str:
    """Markdown that shows this on one line, and makes no link, mention or markup of it."""
    line = " ".join(printable(str(text)).split())
    ticks = _backticks(line, 1)
    space = " " if "`" in line or not line else ""
    return f"{ticks}{space}{line}{space}{ticks}"


def code_block(text: str, language: str = "text") -> str:
    fence = _backticks(text, 3)
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def render(template: str, **values: Any) -> str:
    """Only an HTML template escapes what it is given."""
    return str(_templates().get_template(template).render(**values))


@cache
def _templates() -> Any:
    import jinja2  # here, since `list` must start quickly

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("corpus.export"),
        autoescape=jinja2.select_autoescape(["html.jinja"], default_for_string=False),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(span=code_span, block=code_block, printable=printable)
    return templates
