"""Text from users and frameworks stays text, wherever it is written."""

import re
from functools import cache
from typing import Any

# Control characters but for the tab and the newline, further line ends, what reorders text, and what is no character.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """So that the text can neither end a comment nor drive a terminal. TOML and JSON read the escapes back."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def code_span(text: object) -> str:
    """Markdown that shows this on one line, and makes no link, mention or markup of it."""
    line = re.sub(r"[ \t\n]+", " ", printable(str(text))).strip()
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
        loader=jinja2.PackageLoader(__package__),
        autoescape=jinja2.select_autoescape(["html.jinja"], default_for_string=False),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(span=code_span, block=code_block, printable=printable)
    return templates
