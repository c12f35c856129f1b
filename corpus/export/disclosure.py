"""What an export may hold of its user's own. By default it holds no real values, notes, variables or paths."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

from corpus.store.finding import USERS, WITHHELD, Finding
from corpus.store.private_text import without_private_text
from corpus.store.private_values import with_stand_ins
from corpus.triage.bucket import Bucket
from fuzzer.errors import InputError, suggest


class ValuesWithheld(InputError):
    """An export would have to run on values that it may not hold, or that are not on this machine."""


@dataclass(frozen=True)
class Disclosure:
    """Each field is a word of `--include`."""

    values: bool = False  # real weights and inputs
    notes: bool = False  # of `mark --note`
    variables: bool = False  # the values of the environment variables of the user's own modes

    @staticmethod
    def of(words: Iterable[str]) -> "Disclosure":
        """Takes a list of words, or texts with commas between words."""
        texts, known = [words] if isinstance(words, str) else words, [field.name for field in fields(Disclosure)]
        given = [word.strip() for text in texts for word in text.split(",") if word.strip()]
        for word in given:
            if word not in known:
                raise InputError(f"--include does not take {word!r}{suggest(word, known)}")
        return Disclosure(**dict.fromkeys(given, True))

    def finding(self, finding: Finding) -> Finding:
        """Rows of earlier releases have paths and source lines in them, so those are taken out here too."""
        if finding.origin == USERS and not self.values:
            finding = with_stand_ins(finding)
        return without_private_text(finding)

    def runnable(self, finding: Finding) -> Finding:
        """Gives a finding with the values that make it fail. Raises ValuesWithheld if those may not be given."""
        if finding.origin == USERS and not self.values:
            raise ValuesWithheld(
                f"{finding.id} fails only on your own weights or inputs; add --include values to write them out"
            )
        if finding.origin == WITHHELD:
            raise ValuesWithheld(finding.why_withheld)
        return self.finding(finding)

    def bucket(self, bucket: Bucket) -> Bucket:
        if self.notes:
            return bucket
        marks = [replace(mark, note="") for mark in bucket.marks if mark.status or mark.url or mark.title]
        return replace(bucket, marks=marks)
