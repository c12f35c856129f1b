"""What the frameworks' trackers know already. Nothing here contacts one."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode


@cache
def reported_upstream() -> dict[str, str]:
    """By bucket, the address of a report of the same bug."""
    reports = tomllib.loads(files(__package__).joinpath("upstream.toml").read_text(encoding="utf-8"))["report"]
    return {bucket: report["url"] for report in reports for bucket in report["buckets"].split()}


def search_link(tracker: str, words: Iterable[str]) -> str:
    """For open and closed issues alike. Empty unless the tracker is on GitHub, whose form of a search this is."""
    is_github = tracker.startswith("https://github.com/") and tracker.endswith("/issues")
    return f"{tracker}?{urlencode({'q': ' '.join(['is:issue', *words])})}" if is_github else ""
