"""Stand-ins for what Redis keeps on its own clock, and the death of a process."""

from collections import defaultdict

from payments_worker.runtime.locks import Acquisition
from payments_worker.runtime.redis_link import RedisUnavailable


class Killed(BaseException):
    """Not an Exception, so that no handler of the dying process gets to tidy up."""


class Locks:
    def __init__(self, seconds):
        self._seconds = seconds
        self._held = {}
        self._owners = 0
        self.away = False
        # A killed process runs no `finally`, so what it holds is left to expire.
        self.dying = False

    def acquire(self, transaction_ids, seconds):
        if self.away:
            raise RedisUnavailable
        self._owners += 1
        hold = Acquisition(str(self._owners), self.held_by_others(transaction_ids))
        until = self._seconds() + seconds
        self._held.update((each, (hold.owner, until)) for each in transaction_ids if each not in hold.refused)
        return hold

    def held_by_others(self, transaction_ids):
        now, held = self._seconds(), {} if self.away else self._held
        return frozenset(each for each in transaction_ids if each in held and now < held[each][1])

    def release(self, transaction_ids, hold):
        for each in () if self.away or self.dying else transaction_ids:
            if self.owner(each) == hold.owner:
                del self._held[each]

    def owner(self, transaction_id):
        owner, until = self._held.get(transaction_id, (None, 0))
        return owner if self._seconds() < until else None

    def vanish(self):
        self._held.clear()


class Throttle:
    def __init__(self, seconds):
        self._seconds = seconds
        self._quiet_until = defaultdict(float)

    def ask_for_quiet(self, provider, seconds):
        self._quiet_until[provider] = max(self._quiet_until[provider], self._seconds() + seconds)

    def quiet_seconds(self, provider):
        return max(self._quiet_until[provider] - self._seconds(), 0)


class NoWaker:
    """Every wake-up is lost: only what the database says is due gets done."""

    def wake(self, wakeups, now, *, merge=True):
        pass

    def close(self):
        pass
