"""Finds the commit in which a failure came, or went."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from corpus.replay.bisect_checkout import BuildCommand, Checkout, DoesNotBuild, Repository
from corpus.replay.bisect_record import Boundary, Manner, StoredSearch, check_end
from corpus.replay.bisect_trials import BAD, GOOD, SKIPPED, Subject, Trial, tried
from corpus.replay.plan import device_of
from corpus.store.bisections import COMMITS, Bisection
from corpus.store.corpus import Corpus
from fuzzer.errors import CouldNotTell, InputError
from fuzzer.log import log
from fuzzer.targets.target import check_targets

_BUILD_NAME = "bisect"


def bisect_commits(
    corpus: Corpus, subject: Subject, repository: Repository, build: BuildCommand, good: str, bad: str, manner: Manner
) -> Bisection:
    """`good` and `bad` are any revisions. The clone is kept until there is an answer, since builds take long."""
    good, bad = repository.commit(good), repository.commit(bad)
    if good == bad:
        raise InputError("--good and --bad name the same commit")
    target = subject.target(manner.custom)
    device = check_targets([target], {}, device_of(subject.record, manner.device))[0].device
    recipe = (str(repository.git_folder), build.command, build.python)
    stored = StoredSearch(corpus, subject, COMMITS, good, bad, replace(manner, device=device), *recipe)
    checkout = Checkout(repository, build)

    def built_and_tried(commit: str) -> Trial:
        log.info(f"Building {commit[:12]}: {repository.subject(commit)}")
        try:
            python = checkout.built(commit)
        except DoesNotBuild as error:
            return Trial(commit, SKIPPED, str(error), "does not build")
        return tried(subject, commit, replace(target, build=_BUILD_NAME), {_BUILD_NAME: python}, device)

    with checkout.locked():
        log.info(f"Commits are built in {checkout.tree}, which is deleted once there is an answer.")
        found = stored.run(lambda: search_commits(repository, good, bad, lambda one: stored.step(one, built_and_tried)))
        checkout.remove()
    return found


def search_commits(repository: Repository, good: str, bad: str, probe: Callable[[str], Trial]) -> Boundary:
    """Follows every side of a merge. If the good end cannot be tried, it is taken at the user's word."""
    probe = cache(probe)
    base = repository.merge_base(good, bad)
    check_end(at_bad_end := probe(bad), BAD)
    if at_bad_end.state == SKIPPED:
        raise CouldNotTell(f"--bad {bad[:12]} could not be tried, so nothing shows the bug ({at_bad_end.detail})")
    check_end(probe(good), GOOD)
    # Two ends on different branches, as two releases' tags often are, differ by a change on one side of the fork.
    before = GOOD if base == good else probe(base).state
    if before == SKIPPED:
        raise CouldNotTell(
            f"--good and --bad fork at {base[:12]}, which could not be tried; name two commits on one branch"
        )
    first, cleared, skipped = _narrowed(repository, base, bad if before == GOOD else good, before, probe)
    parents = repository.just_before(first, cleared)
    if any(probe(parent).state not in (before, SKIPPED) for parent in parents):
        raise CouldNotTell(f"the result changes more than once: it had changed before {first[:12]} on its branch")
    assumed = tuple(one for one in (*parents, first) if probe(one).state == SKIPPED)
    return Boundary("bad" if before == GOOD else "fixed", parents[0] if parents else base, first, skipped, assumed)


def _narrowed(
    repository: Repository, base: str, first: str, before: str, probe: Callable[[str], Trial]
) -> tuple[str, list[str], tuple[str, ...]]:
    """Gives the first commit that is known to have changed, those known not to have, and the skipped ones between."""
    cleared, skipped, skips_in_a_row = [base], set[str](), 0
    while True:
        suspects = [one for one in repository.suspects(first, cleared) if one != first]
        untried = [one for one in suspects if one not in skipped]
        if not untried:
            return first, cleared, tuple(suspects)
        # A build usually stays broken for some commits, so each skip doubles the distance from the middle.
        trial = probe(untried[min(2**skips_in_a_row - 1, len(untried) // 2)])
        skips_in_a_row = skips_in_a_row + 1 if trial.state == SKIPPED else 0
        if trial.state == SKIPPED:
            skipped.add(trial.version)
        elif trial.state == before:
            cleared.append(trial.version)
        else:
            first = trial.version
