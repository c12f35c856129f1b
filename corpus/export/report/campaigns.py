"""The latest campaigns, and what each of them added."""

from operator import attrgetter
from typing import NamedTuple

from corpus.triage.counts import CampaignCounts, Counts

MOST_CAMPAIGNS = 30


class Campaign(NamedTuple):
    id: str
    counts: CampaignCounts
    builds: list[str]  # such as "torch 2.13.0"
    met: set[str]  # the buckets that it found or met again
    added: set[str]  # those that it was the first to find


def latest_campaigns(counts: Counts) -> list[Campaign]:
    """Gives the latest first."""
    finders = {bucket.id: min(bucket.summaries, key=attrgetter("found_at")).campaign for bucket in counts.buckets}
    campaigns = []
    for one in reversed(counts.campaigns[-MOST_CAMPAIGNS:]):
        name, met = one.checkpoint.campaign, {bucket.id for bucket in one.buckets}
        builds = [f"{its.framework} {its.version}" for its in counts.coverages if name in its.campaigns]
        added = {bucket for bucket in met if finders[bucket] == name}
        campaigns.append(Campaign(name, one, list(dict.fromkeys(builds)), met, added))
    return campaigns
