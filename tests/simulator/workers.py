"""Workers take turns of three steps (claim, call, record), and can be killed or frozen between any two."""

from payments_worker.domain.model import Queue, Source
from payments_worker.services.work.calls import ProviderCalls
from payments_worker.services.work.delivery import Deliveries
from payments_worker.transport.messages import NoReply

from .sorts import HOUR, MINUTE
from .story import Move

_ALL_THAT_IS_DUE = 100_000
_FREEZES = (30, MINUTE, 3 * MINUTE, 9 * MINUTE, 15 * MINUTE, 2 * HOUR)


class Workers:
    def __init__(self, episode):
        self.episode = episode

    def turn(self, lane):
        episode = self.episode
        jobs = self._source(lane).claim(_ALL_THAT_IS_DUE).jobs
        ready = []
        for job in sorted(jobs, key=_subject):
            moves_money = lane.queue is not Queue.EVENTS and job.subject.source is not Source.INQUIRY
            if moves_money:
                self._note_move(lane, job.subject)
            if not episode.happens(0.1 if moves_money else 0.02):
                if self._call(job) or not episode.is_storming:
                    ready.append(job)
                else:
                    episode.later(19, self.record, (lane, job), again=False)
            else:
                self._mishap(lane, job, moves_money)
        self._record(lane, ready)

    def wake_and_call(self, frozen):
        """The worst case: it froze after its last look at the deadline, so the request still leaves."""
        for _, job in frozen:
            self._call(job)
        self.record(frozen)

    def record(self, finished):
        for lane in sorted({lane for lane, _ in finished}):
            self._record(lane, [job for own, job in finished if own == lane])

    def _mishap(self, lane, job, moves_money):
        episode = self.episode
        before_call, killed = episode.random.random() < 0.5, episode.random.random() < 0.4
        episode.counts["workers killed" if killed else "workers frozen"] += 1
        if not before_call:
            self._call(job)
        if moves_money and job.subject.source is not Source.REVERSAL and before_call and not killed:
            self._story(job.subject).sent_frozen.add(_subject(job))
        if not killed:
            step = self.wake_and_call if before_call else self.record
            episode.later(episode.random.choice(_FREEZES), step, (lane, job), again=False)

    def _call(self, job):
        """Says whether the reply came in time."""
        answered = True
        try:
            request = next(job.operation)
            while True:
                reply = self.episode.network.serve(request)
                answered = not isinstance(reply, NoReply)
                request = job.operation.send(reply) if answered else job.operation.throw(reply)
        except StopIteration as stop:
            job.result = stop.value
        return answered

    def _record(self, lane, jobs):
        if jobs:
            self._source(lane).record(jobs)

    def _note_move(self, lane, call):
        episode = self.episode
        episode.counts[f"{call.source}s"] += 1
        story = self._story(call)
        if call.transaction_id not in story.sent and call.source is not Source.REVERSAL:
            story.sent_by_us[call.transaction_id] = lane.provider
        standing = {
            (each.transaction_id, each.provider_reference): each.standing_minor
            for each in story.executions(episode.providers)
        }
        story.moves.append(Move(call.transaction_id, call.source, call.began_at.timestamp(), standing))
        if episode.operators.modes.get(lane.provider):
            episode.violate("only an active provider's money moves", call.transaction_id, call.source)
        if episode.core.locks.owner(call.transaction_id) in episode.gateway.lock_owners:
            episode.violate("the gateway's lock holds us off", call.transaction_id, call.source)

    def _story(self, call):
        return self.episode.story_of(call.transaction_id)

    def _source(self, lane):
        core = self.episode.core
        return Deliveries(core) if lane.queue is Queue.EVENTS else ProviderCalls(core, lane)


def _subject(job):
    return getattr(job.subject, "transaction_id", None) or job.subject.delivery.payment_id
