"""One seed's run: a storm, a rough day, and then calm until nothing is left to do."""

import math
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from random import Random

from payments_worker.domain.model import Queue
from payments_worker.sandbox.timeline import Timeline
from payments_worker.services.monitoring import watch
from payments_worker.services.work import holds, sweep
from payments_worker.store.database import BY_INDEX
from payments_worker.store.work import Lane

from ..support import config
from ..support.world import World
from . import machines
from .books import Books
from .gateway import Gateway
from .incidents import Incidents
from .network import Network
from .people import Operators
from .sorts import DAY, HEALED_AT, MINUTE, SORTS
from .story import payment_of
from .workers import Workers

# Time moves in ticks, so that many payments share each statement. A call that times out takes one tick.
TICK_SECONDS = 20
STORM_SECONDS = 18 * MINUTE
_GIVE_UP_AT = 60 * DAY
# A write that always fails would be retried until then.
_VIOLATIONS_MAX = 100
_STEP = timedelta(microseconds=100)
_ROUNDS_PER_TICK = 2
_RELEASED_AFTER_MINUTES = 30

_DUE = f"""{BY_INDEX}
SELECT queue, provider, min(greatest(due_at, leased_until)) FROM payments_worker.work
WHERE due_at IS NOT NULL GROUP BY 1, 2
UNION ALL SELECT 'payments.events', '', min(greatest(due_at, leased_until)) FROM payments_worker.deliveries
UNION ALL SELECT 'review', '', min(review_at) FROM payments_worker.work
UNION ALL SELECT 'holds', '', min(held_since) FROM payments_worker.work WHERE hold IS NOT NULL
UNION ALL SELECT 'release', provider, min(held_since) + interval '{_RELEASED_AFTER_MINUTES} minutes'
FROM payments_worker.work WHERE hold IS NOT NULL GROUP BY 2
UNION ALL SELECT 'inbox', '', min(retry_at) FROM payments_worker.inbox"""
_LEFT = "SELECT min(transaction_id) FROM payments_worker.work WHERE coalesce(due_at, review_at) IS NOT NULL"


class Episode:
    def __init__(self, database_url, redis_url, seed, payments, mix):
        self.seed, self.random, self.mix, self.roughness = seed, Random(seed), mix, mix.roughness
        self.counts, self.violations = Counter(), []
        self._agenda, self._waiting, self._mortal = Timeline(), [], False
        # In proportion to the traffic, so that a small episode reaches it too.
        self.brake = max(payments // 1000, 1)
        self._build(database_url, redis_url)
        self.network, self.gateway = Network(self), Gateway(self)
        self.operators, self.workers = Operators(self), Workers(self)
        self.incidents, self.stories = Incidents(self), {}
        for number in range(payments):
            self.add_story(self.gateway.plan(f"p{number}"))
        # When each provider's look-up was blind, as (from, until).
        self.blind_spells = {name: [] for name in SORTS}
        self.books = Books(self)
        self._troubles = self._plan_troubles()

    @property
    def seconds(self):
        return self.clock.time.timestamp()

    @property
    def elapsed(self):
        return self.seconds - self.started_at

    @property
    def is_storming(self):
        return self.elapsed < STORM_SECONDS

    def add_story(self, story):
        self.stories[story.id] = story
        self.operators.plan(story)
        self.incidents.plan(story)

    def story_of(self, transaction_id):
        return self.stories[payment_of(transaction_id)]

    def happens(self, chance):
        return self.random.random() < chance * self.roughness

    def later(self, seconds, handler, item, *, again=True, mortal=True):
        """`handler` gets all of its items that are due in one tick. With `again`, until it survives."""
        self._agenda.add(self.seconds + seconds, (handler, again, mortal, item))

    def violate(self, promise, subject, detail=""):
        self.violations.append((promise, subject, str(detail)))

    def run(self, after_tick):
        while self.elapsed < _GIVE_UP_AT:
            due = self._tick()
            after_tick(self)
            times = [*due.values(), self._agenda.next_due(), self._troubles.next_due()]
            times += [provider.next_due() for provider in self.providers.values()]
            if not any(times) or len(self.violations) > _VIOLATIONS_MAX:
                return
            self._move_on(min(filter(None, times)))
        self.violate("once healed, the work comes to an end", self.query(_LEFT)[0][0] or "", due)

    def _build(self, database_url, redis_url):
        world = World(
            database_url,
            redis_url,
            providers={name: sort.settings(name) for name, sort in SORTS.items()},
            events={"url": "http://gateway", "secret": config.EVENTS_SECRET},
            brake={"reversals": self.brake},
            # So that a small episode's outage is enough to open one.
            breaker={"transactions_min": 5},
        )
        self.clock, self.started_at, self.providers = world.clock, world.seconds, world.providers
        for name, sort in SORTS.items():
            self.providers[name].configure(sort.behaviour(self.seed))
            self.providers[name].set_faults(sort.faults(self.roughness))
        locks, throttle = machines.Locks(lambda: self.seconds), machines.Throttle(lambda: self.seconds)
        self.core = replace(world.core, locks=locks, throttle=throttle, waker=machines.NoWaker())
        self.query = self.core.database.run
        self.core.database.run = self._statement
        # Rows that tie come back in their physical order, which a vacuum would change at a time of its own.
        for table in ("work", "inbox", "deliveries"):
            self.query(f"ALTER TABLE payments_worker.{table} SET (autovacuum_enabled = false)")

    def _plan_troubles(self):
        troubles, random = Timeline(), self.random

        def spell(begin, end, latest=STORM_SECONDS - 5 * MINUTE, shortest=TICK_SECONDS, longest=3 * MINUTE):
            at = self.started_at + random.uniform(0, latest)
            troubles.add(at, begin)
            troubles.add(at + random.uniform(shortest, longest), end)

        for name in SORTS:
            if self.happens(0.6):
                switch = partial(self.operators.switch, name)
                spell(partial(switch, self.operators.any_mode()), partial(switch, None))
            if self.happens(0.4):
                configure, outage = self.providers[name].configure, random.choice(_OUTAGES)
                begin, end = partial(configure, {"outage": outage}), partial(configure, {"outage": None})
                spell(begin, end, latest=5 * MINUTE, shortest=2 * MINUTE)
            if self.happens(0.4):
                spell(
                    partial(self._blind, name, True), partial(self._blind, name, False), longest=25 * MINUTE
                )
        for thing, state in ((self.network, "endpoint_down"), (self.core.locks, "away")):
            if self.happens(0.8):
                spell(partial(setattr, thing, state, True), partial(setattr, thing, state, False))
        troubles.add(self.started_at + HEALED_AT, self._heal)
        return troubles

    def _blind(self, name, is_blind):
        self.providers[name].configure({"lookup_blind": is_blind})
        self.counts["blind spells"] += is_blind
        spells = self.blind_spells[name]
        spells.append((self.seconds, math.inf) if is_blind else (spells.pop()[0], self.seconds))

    def _heal(self):
        self.roughness = 0
        for provider in self.providers.values():
            provider.heal()

    def _tick(self):
        for _, trouble in self._troubles.pop_due(self.seconds):
            trouble()
        if self.happens(0.15):
            self.core.locks.vanish()
        self.counts["ticks"] += 1
        due = self._due()
        for last in reversed(range(_ROUNDS_PER_TICK)):
            self.network.collect_callbacks()
            self._waiting = self._arrivals() + self._work(due, pushes=not last)
            if self.is_storming and self.counts["ticks"] % 3 == 0 and not last:
                self._waiting.append(self._watch)
            self.random.shuffle(self._waiting)
            while self._waiting:
                self._take_step()
            due = self._due()
        return due

    def _move_on(self, next_due_at):
        """Ticks grow once the storm is over, but stay short while a send or a control is followed up."""
        tick = TICK_SECONDS
        if not self.is_storming:
            tick = 3 * MINUTE if self._is_busy() else max(self.elapsed / 5, 3 * MINUTE)
        at = max(self.seconds + tick - 1, next_due_at)
        self.clock.time = datetime.fromtimestamp(math.ceil(at / TICK_SECONDS) * TICK_SECONDS, UTC)

    def _is_busy(self):
        return self.query(
            """SELECT FROM payments_worker.work
            WHERE state = 'PENDING' OR hold = 'control'
                OR (state = 'TIMEOUT' AND queue = 'payments.inquiry' AND review_at < :soon) LIMIT 1""",
            soon=self.clock.time + timedelta(minutes=10),
        )

    def _due(self):
        return {(queue, provider): at.timestamp() for queue, provider, at in self.query(_DUE) if at}

    def _arrivals(self):
        batches = {}
        for _, (*key, item) in self._agenda.pop_due(self.seconds):
            batches.setdefault(tuple(key), []).append(item)
        return [partial(self._handle, *key, items) for key, items in batches.items()]

    def _handle(self, handler, again, mortal, items):
        self._mortal = mortal
        try:
            handler(items)
        except machines.Killed:
            for item in items if again else ():
                self.later(0, handler, item)
            raise

    def _work(self, due, pushes):
        steps = []
        for queue, provider in sorted(key for key, at in due.items() if at <= self.seconds):
            if queue in _SWEEPS:
                steps.append(partial(self._sweep, _SWEEPS[queue]))
            elif queue == "release":
                steps.append(partial(self.operators.release, provider))
            elif queue != Queue.EVENTS or pushes:
                steps.append(partial(self.workers.turn, Lane(Queue(queue), provider)))
        return steps

    def _sweep(self, one_batch):
        for _ in range(1 + len(self.stories) // 100):
            if one_batch(self.core) < sweep._BATCH:
                return

    def _watch(self):
        watch.watch(self.core)
        now = self.clock.time
        breakers = [each.breaker for each in self.core.policies.current(now).providers.values()]
        self.counts["open breakers seen"] += sum(now < each.closes_at for each in breakers if each)

    def _take_step(self):
        was_mortal, self._mortal = self._mortal, True
        self.clock.time += _STEP
        try:
            self._waiting.pop()()
        except machines.Killed:
            self.counts["processes killed at a statement"] += 1
        except Exception as error:
            self.violate("no service raises", "", repr(error))
        finally:
            self._mortal, self.core.locks.dying = was_mortal, False
            self.clock.time += _STEP

    def _statement(self, sql, **parameters):
        """Before any statement another process may get in, and on either side of it this one may die."""
        if self._mortal and self._waiting and self.random.random() < 0.25:
            self._take_step()
        self._maybe_die()
        rows = self.query(sql, **parameters)
        self._maybe_die()
        return rows

    def _maybe_die(self):
        if self._mortal and self.happens(0.003):
            self.core.locks.dying = True
            raise machines.Killed


_OUTAGES = ("error", "hang", "rate_limit")
_SWEEPS = {"review": sweep.review_due, "inbox": sweep.apply_waiting, "holds": holds.tend}
