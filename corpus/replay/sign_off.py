"""The results of a replay as one HTML page, for whoever has to sign a model off. It holds no values unless asked."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from corpus.export.text import printable, render
from corpus.replay.run import Replayed
from corpus.replay.wording import Overall, by_kind, comment_on, folded, sharpness_text, state_of
from corpus.store.private_text import shareable_text
from fuzzer.targets.install.machine import hardware
from fuzzer.version import VERSION
from oracles.verdicts import FAILED_TO_RUN, Result

# A value stands after one of these words in a verdict's detail. A percentage there is a resolution, and no value.
_NUMBER = r"-?\d[\w.+-]*+(?!%| more)"
_VALUE = re.compile(rf"""\b(is|gives|be|and|from) ({_NUMBER}( to {_NUMBER})?|b?'.*?'|b?".*?")""")
# The message of an exception may hold anything, so only its type is kept.
_MESSAGE = re.compile(r"(\braises [\w.]+|\w*(?:Error|Exception)\b|this mode gave)[:, ].*", re.DOTALL)
_ERROR_TYPE = re.compile(r"\w*(?:Error|Exception)\b|\bSIG[A-Z]+\b")


@dataclass(frozen=True)
class _Check:
    """One case in one mode."""

    result: Replayed
    state: str  # "passed", "failed" or "not checked"
    sentences: list[str]
    unchecked: list[str]


def sign_off_page(
    results: Sequence[Replayed], verdict: Overall, refused: Mapping[str, str], *, with_values: bool
) -> bytes:
    checks = [_check(result, with_values=with_values) for result in results if not result.is_passing_control]
    checks.sort(key=lambda check: ("failed", "not checked", "passed").index(check.state))
    builds = {(result.target.label, result.version, result.target.device) for result in results}
    models = [result.entry.model for result in results if result.entry.model]
    models += [model.reference.model for model in models if model.reference]
    files = {model.file.path for model in models}
    digests = {}
    for path in sorted(files):
        with path.open("rb") as file:
            digests[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    text = render(
        "sign_off.html.jinja",
        verdict=verdict,
        checks=checks,
        refused={name: _shared(why, with_values=with_values) for name, why in refused.items()},
        builds=[(*build, hardware(build[2])) for build in sorted(builds)],
        digests=digests,
        version=VERSION,
        time=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        with_values=with_values,
        style=render("report/report.css"),
        short=_without_folders,
        by_kind=by_kind,
        comment_on=comment_on,
        folded=folded,
        sharpness_text=sharpness_text,
        state_of=state_of,
    )
    return printable(text).encode()


def _check(result: Replayed, *, with_values: bool) -> _Check:
    compared = (replace(one, what=_without_folders(one.what)) for one in result.judgement.compared)
    judgement = replace(result.judgement, compared=tuple(compared))
    result = replace(result, judgement=judgement)
    detail = judgement.detail
    if judgement.is_reported and not with_values:
        detail = _without_evidence(result)
    sentences = [_shared(detail, with_values=with_values)] if detail else []
    unchecked = [line.removeprefix("not checked: ") for line in judgement.unchecked_beside_detail]
    unchecked = [_shared(line, with_values=with_values) for line in unchecked]
    return _Check(result, judgement.result.value, sentences, unchecked)


def _without_evidence(result: Replayed) -> str:
    """A failure's own detail quotes the user's values, so this says only what is wrong and where that starts."""
    judgement = result.judgement
    parts = [str(result.first_fault or "")]
    if judgement.verdict in FAILED_TO_RUN:
        parts += _ERROR_TYPE.findall(judgement.detail)[:1]
    elif judgement.result is Result.FAILED and judgement.compared and judgement.compared[-1].verdict != "ok":
        parts.insert(0, f"{judgement.compared[-1].what} is wrong")
    return "; ".join(filter(None, parts))


def _shared(text: str, *, with_values: bool) -> str:
    text = _without_folders(text)
    return text if with_values else _VALUE.sub(r"\1 ...", _MESSAGE.sub(r"\1 ...", text))


def _without_folders(text: str) -> str:
    return shareable_text(text).replace("/.../", "")
