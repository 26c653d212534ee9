"""Promises about a whole episode. Each check gets the episode and all of its records."""

from collections import defaultdict

from .sorts import MINUTE


def cases_stay_rare(episode, records):
    """Cases on everything would keep every other promise."""
    # One kill gives `send_unrecorded` to every send of its batch, so an episode can have hundreds by chance.
    plain = [each for each in records if not _is_owed_a_case(each)]
    episode.counts["plain payments"] = len(plain)
    episode.counts["plain payments with an open case"] = sum(bool(each.open_cases()) for each in plain)
    troubled = sum(bool(each.open_cases() - {"send_unrecorded"}) for each in plain)
    allowed = episode.mix.cases_max * len(plain)
    # Three standard deviations are left to chance.
    if troubled > allowed + 3 * allowed**0.5:
        yield f"{troubled} payments have one"


def _is_owed_a_case(record):
    """The rules demand one for a return, a dispute, a wrong file, a shared id or a second execution."""
    story = record.story
    is_run_twice = any(
        sum(bool(one.paid_minor) for one in record.executions(each)) > 1 for each in record.transactions
    )
    return story.incidents or story.misfiled or story.debts or is_run_twice


def the_brake_limits_reversals_of_our_own_deciding(episode, records):
    # Each was let through at some time between being planned and being sent.
    spans = defaultdict(list)
    for record in (each for each in records if not each.story.cancelled_at):
        for each in record.transactions:
            lines = record.history_of(each)
            planned = [
                line.at for line in lines if line.reason in ("reversal (duplicate)", "reversal (late)")
            ]
            sent = [line.at for line in lines if (line.action, line.source) == ("intent", "reversal")]
            if planned and sent and planned[0] <= sent[0]:
                spans[each.provider].append((planned[0], sent[0]))
    for provider, own in spans.items():
        for start, _ in own:
            releases = (at for at in episode.operators.releases[provider] if at >= start)
            end = min([start + 10 * MINUTE, *releases])
            if (count := sum(start <= first and last < end for first, last in own)) > episode.brake:
                yield f"{count} at {provider}"
                return
