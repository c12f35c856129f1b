"""A link that searches a framework's tracker. Nothing here contacts one."""

from collections.abc import Iterable
from urllib.parse import urlencode


def search_link(tracker: str, words: Iterable[str]) -> str:
    """For open and closed issues alike. Empty unless the tracker is on GitHub, whose form of a search this is."""
    is_github = tracker.startswith("https://github.com/") and tracker.endswith("/issues")
    return f"{tracker}?{urlencode({'q': ' '.join(['is:issue', *words])})}" if is_github else ""
