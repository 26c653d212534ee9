"""Rules 17 and 18: asking about controls, counting against limits, and letting go of what waits for them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import partial

from ...domain.commands import AskControl, Command, HoldBack, Release
from ...domain.decision import Lookup, Outcome
from ...domain.machines import Hold
from ...domain.policy import Mode, ProviderPolicy
from ...store import audit, holds
from ...store.holds import Group, LookupState
from ..core import Core
from ..writing.apply import apply

BELIEVED_WITHOUT_CONTROL = 20
# These last until the look-up works or a person acts.
LASTING = (Hold.BLIND, Hold.NO_CONTROL, Hold.BRAKE)
BATCH = 500
_REVERSALS = "reversals"
_ASK_AGAIN_MIN, _ASK_AGAIN_MAX = timedelta(seconds=5), timedelta(minutes=5)
_NEVER = datetime.min.replace(tzinfo=UTC)


def tend(core: Core) -> int:
    """One batch of each group. Gives how many transactions were dealt with."""
    groups = holds.groups(core.database)
    if not groups:
        return 0
    now, done, by_lookup = core.clock.now(), 0, defaultdict[Lookup, list[Group]](list)
    braked = {each.provider for each in groups if each.hold is Hold.BRAKE}
    for group in groups:
        if group.lookup:
            by_lookup[group.lookup].append(group)
        elif group.hold is Hold.PERMIT:
            brake = core.settings.brake
            most = 0 if group.provider in braked else brake.reversals
            done += _ration(core, group, most, now - brake.within, Hold.BRAKE, now)
    providers = core.policies.current(now).providers
    for lookup, waiting in by_lookup.items():
        if (policy := providers.get(lookup.provider)) and policy.mode is not Mode.PAUSED:
            done += _tend_lookup(core, lookup, waiting, policy, now)
    return done


def lasting(core: Core) -> list[Group]:
    """One for each provider and hold, however many accounts and kinds it covers."""
    summed: dict[tuple[str, Hold], Group] = {}
    for each in holds.groups(core.database):
        if each.hold in LASTING:
            group = summed.setdefault(
                (each.provider, each.hold), Group(each.provider, each.hold, None, None, 0, each.oldest_at)
            )
            group.count, group.oldest_at = group.count + each.count, min(group.oldest_at, each.oldest_at)
    return list(summed.values())


def describe(group: Group) -> str:
    what = {
        Hold.BLIND: "not-founds are held: the look-up does not find a payment that it should, as with a "
        "wrong key or account. They resume by themselves once it does. If the look-up is right",
        Hold.NO_CONTROL: f"not-founds are held: {BELIEVED_WITHOUT_CONTROL} in a row were not found, and "
        "nothing shows that the look-up works. Check the key and the account. If they are right",
        Hold.BRAKE: "reversals are held by the brake. Check that they are duplicates. If they are",
    }[group.hold]
    return f"{group.count:,} {what}: `payments-worker providers release {group.provider} --reason WHY`."


def release(
    core: Core,
    provider: str,
    actor: str,
    reason: str,
    *,
    shown_at: datetime | None = None,
    dry_run: bool = False,
) -> Counter[Hold]:
    """Lets go of what was held at `shown_at`, or now, and counts it. Rule 20: the rest has not been seen."""
    now, released = core.clock.now(), Counter[Hold]()
    shown = partial(holds.members, core.database, held_by=min(shown_at or now, now), as_shown=True)
    own = (each for each in holds.groups(core.database) if each.provider == provider and each.hold in LASTING)
    groups = [(each, count) for each in own if (count := len(shown(each, most=each.count)))]
    if dry_run or not groups:
        return sum((Counter({each.hold: count}) for each, count in groups), released)
    subject = f"{sum(count for _, count in groups):,} transactions of {provider}"
    with audit.under_way(core.database, now, actor, "release", subject, reason):
        for group, _ in groups:
            if group.hold is Hold.BLIND and group.lookup:
                # The operator vouches for the look-up, so it is the controls that are wrong.
                holds.forget_controls(core.database, group.lookup)
            while ids := shown(group, most=BATCH):
                holds.excuse(core.database, provider, _scope(group), ids)
                commands = (Release(each, group.hold, now, actor=actor, reason=reason) for each in ids)
                if not (count := _put(core, commands, lock=False)):
                    break
                released[group.hold] += count
    return released


def _tend_lookup(
    core: Core, lookup: Lookup, groups: list[Group], policy: ProviderPolicy, now: datetime
) -> int:
    state = holds.state_of(core.database, lookup)
    if done := sum(_pass_on_answer(core, group, state) for group in groups):
        return done
    is_blind = any(each.hold is Hold.BLIND for each in groups)
    control = holds.control(
        core.database,
        lookup,
        sent_after=now - policy.lookup_horizon + policy.call_deadline,
        visible_before=now - policy.not_found_after,
        ours_too=not is_blind,
    )
    if control is None:
        most, since = 0 if is_blind else BELIEVED_WITHOUT_CONTROL, state.found_at or _NEVER
        waiting = (each for each in groups if each.hold is Hold.CONTROL)
        return sum(_ration(core, group, most, since, Hold.NO_CONTROL, now) for group in waiting)
    # A blip is noticed to be over at once; a key that stays wrong is asked about less often.
    wait = min(max((now - min(each.oldest_at for each in groups)) / 10, _ASK_AGAIN_MIN), _ASK_AGAIN_MAX)
    if (state.ask_after or now) <= now and holds.take_turn_to_ask(core.database, lookup, now, now + wait):
        return _put(core, [AskControl(control)], lock=False)
    return 0


def _pass_on_answer(core: Core, group: Group, state: LookupState) -> int:
    """The last question about the control speaks for the not-founds from before it began."""
    found_at, missed_at, blind_at = (
        state.found_at or _NEVER,
        state.missed_at or _NEVER,
        state.blind_at or _NEVER,
    )
    if found_at > missed_at and group.oldest_at <= found_at:
        ids = holds.members(core.database, group, found_at, BATCH)
        return _put(core, (Release(each, group.hold, found_at, state.missed_at) for each in ids))
    if blind_at > found_at and group.oldest_at <= blind_at and group.hold is not Hold.BLIND:
        ids = holds.members(core.database, group, blind_at, BATCH)
        return _put(core, (HoldBack(each, Hold.BLIND) for each in ids), lock=False)
    return 0


def _ration(core: Core, group: Group, most: int, since: datetime, otherwise: Hold, now: datetime) -> int:
    ids = holds.members(core.database, group, now, BATCH)
    allowed = holds.grant(core.database, group.provider, _scope(group), ids, most, since, now)
    return _put(
        core,
        (Release(each, group.hold, now) if each in allowed else HoldBack(each, otherwise) for each in ids),
    )


def _scope(group: Group) -> str:
    return f"{group.kind} {group.account}" if group.kind else _REVERSALS


def _put(core: Core, commands: Iterable[Command], *, lock: bool = True) -> int:
    return sum(each.outcome is Outcome.APPLIED for each in apply(core, commands, lock=lock))
