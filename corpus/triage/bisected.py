"""Reads the stored bisections by bucket, and puts their answers into words. Nothing here runs a graph."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from corpus.store.bisections import ANSWERED, COMMITS, RUNNING, Bisection
from corpus.triage.bucket_index import BucketIndex

_MOST_NAMED = 10


def answers_by_bucket(bucket_index: BucketIndex) -> dict[str, list[Bisection]]:
    """Gives the answers for each bucket's present id, or each passing graph's, the oldest first.

    A search that was run again counts with its latest end, and searches that agree count once.
    """
    ended = {row.id: row for row in bucket_index.corpus.bisections() if row.state != RUNNING}
    answers: dict[str, dict[tuple[str, str], Bisection]] = {}
    for row in sorted(ended.values(), key=lambda one: one.at):
        if row.state == ANSWERED:
            answers.setdefault(bucket_index.current(row.bucket), {})[row.change, row.first] = row
    return {bucket: list(rows.values()) for bucket, rows in answers.items()}


def short_name(version: str, over: str) -> str:
    return version[:12] if over == COMMITS else version


def answer_text(answer: Bisection, quote: Callable[[str], str] = str) -> str:
    """Says what a bisection found, with its doubts. Everything that comes from the corpus goes through `quote`."""

    def named(*versions: str) -> str:
        more = f" and {len(versions) - _MOST_NAMED:,} more" if len(versions) > _MOST_NAMED else ""
        return ", ".join(quote(short_name(one, answer.over)) for one in versions[:_MOST_NAMED]) + more

    after, before = ("fixed", "bad") if answer.change == "fixed" else ("bad", "good")
    if answer.over == COMMITS:
        first = f"commit is {named(answer.first)}"
    else:
        first = f"release is {quote(f'{answer.framework} {answer.first}')}"
    sentences = [f"The first {after} {first}, and the last {before} one is {named(answer.last)}."]
    if answer.skipped:
        sentences.append(f"It may instead be one that could not be tried: {named(*answer.skipped)}.")
    if answer.assumed:
        sentences.append(f"That is not certain, since {named(*answer.assumed)} could not be tried.")
    return " ".join(sentences)


def answer_row(answer: Bisection) -> dict[str, Any]:
    """Gives an answer as JSON has it."""
    row = {name: value for name, value in asdict(answer).items() if name not in ("state", "steps")}
    return {**row, "at": answer.at.isoformat()}
