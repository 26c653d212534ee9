"""A state machine over the pure `decide`. Its evidence is arbitrary: no provider need be able to give it."""

from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from payments_worker.domain.cases import EMERGENCIES
from payments_worker.domain.commands import (
    Begin,
    Cancel,
    OpenAttempt,
    Redrive,
    Release,
    Report,
    Resolve,
    Review,
)
from payments_worker.domain.decide import decide
from payments_worker.domain.decision import Context
from payments_worker.domain.evidence import Answer, Evidence, Status
from payments_worker.domain.model import DeclineClass, Kind, Payment, Source, State, TimeoutType
from payments_worker.domain.policy import Mode
from payments_worker.domain.work import held_by, is_due, next_call_at, only_inquiry_is_due, work_of
from payments_worker.providers.registry import load_providers
from payments_worker.services.policies import Policies
from payments_worker.settings import Settings

from ..support import config
from .sorts import SORTS

RANKS = {state: rank for rank, state in enumerate(["PROCESSING", "FAILED", "SUCCESS", "REVERSED"], 1)}
ANNOUNCED = {"FAILED": {"failed"}, "SUCCESS": {"succeeded", "reversing"}, "REVERSED": {"reversed"}}

BESIDE_THE_STATE = {"contested", "confirmed", "captured", "partly_returned"}

providers = st.sampled_from(list(SORTS))
picks = st.integers(0, 5)
answers = st.sampled_from(
    [
        Answer(Status.SUCCESS, 100, "EUR"),
        Answer(Status.NOT_FOUND),
        Answer(Status.NO_ANSWER),
        Answer(Status.FAILED, code="51", decline_class=DeclineClass.SOFT),
        Answer(Status.REVERSED),
        Answer(Status.PROCESSING),
        Answer(Status.NOT_REVERSIBLE),
        Answer(Status.FAILED, code="43", decline_class=DeclineClass.HARD),
        Answer(Status.SUCCESS, 101, "EUR"),
        Answer(Status.SUCCESS),
        Answer(Status.NO_ANSWER, timeout_type=TimeoutType.CONNECTION),
        Answer(Status.NO_ANSWER, retry_after_seconds=0),
    ]
)
waits = st.sampled_from([timedelta(seconds=each) for each in (30, 1, 120, 450, 600, 3600, 86400, 8 * 86400)])


@cache
def configured_policy():
    configured = Settings(
        **config.BASE, providers={name: sort.settings(name) for name, sort in SORTS.items()}
    )
    return Policies(configured, load_providers(configured), None, None).configured


class OnePayment(RuleBasedStateMachine):
    @initialize(
        kind=st.sampled_from([Kind.CHARGE, Kind.CHARGE, Kind.TRANSFER]),
        provider=providers,
        renewal=st.booleans(),
    )
    def begin(self, kind, provider, renewal):
        self.payment, self.policy = Payment(id="p"), configured_policy()
        self.now = datetime(2027, 1, 4, tzinfo=UTC)
        self.cases, self.calls, self.last_told = set(), [], {}
        requests = {"sealed_request": "sealed", "sealed_alternates": dict.fromkeys(SORTS, "sealed")}
        self.fields = {"amount_minor": 100, "currency": "EUR", "kind": kind, "renewal": renewal, **requests}
        self.report(provider, TimeoutType.READ, pick=0)

    @precondition(lambda self: len(self.payment.transactions) < 3)
    @rule(provider=providers, timeout_type=st.sampled_from(TimeoutType), pick=picks)
    def report(self, provider, timeout_type, pick):
        opened = [each for each in self.payment.transactions if each.origin == "checkout"]
        name, provider = (opened[0].id, opened[0].provider) if opened and pick else (f"t{pick}", provider)
        names = {"transaction_id": name, "provider": provider, "payment_id": "p", "idempotency_key": name}
        self.put(Report(timeout_type=timeout_type, sent_at=self.now, **names, **self.fields))

    @rule(provider=providers, method=st.sampled_from("ab"))
    def ask_the_gate(self, provider, method):
        self.put(OpenAttempt(payment_id="p", provider=provider, method_fingerprint=method, **self.fields))

    @rule(pick=picks, answer=answers)
    def hear(self, pick, answer):
        self.put(Evidence(self.pick(pick).id, Source.CALLBACK, answer))

    @rule(pick=picks, source=st.sampled_from([Source.CALLBACK, Source.GATEWAY, Source.SETTLEMENT]))
    def hear_of_a_success(self, pick, source):
        self.put(Evidence(self.pick(pick).id, source, Answer(Status.SUCCESS, 100, "EUR")))

    @rule(pick=picks, status=st.sampled_from([Status.FAILED, Status.SUCCESS, Status.REVERSED]))
    def resolve(self, pick, status):
        self.put(Resolve(self.pick(pick).id, State(status), "oncall", "a reason"))

    @rule(pick=picks, cancels=st.booleans())
    def redrive_or_cancel(self, pick, cancels):
        self.put(Cancel("p") if cancels else Redrive(self.pick(pick).id))

    @rule(pick=picks, mode=st.sampled_from(Mode))
    def switch_mode(self, pick, mode):
        name, known = self.pick(pick).provider, self.policy.providers
        self.policy = replace(self.policy, providers={**known, name: replace(known[name], mode=mode)})

    @rule(wait=waits)
    def start_calls(self, wait):
        self.wait_until(self.now + wait)
        self.claim()

    @precondition(lambda self: self.calls)
    @rule(pick=picks, answer=answers)
    def end_a_call(self, pick, answer):
        name, source, began_at, version = self.calls.pop(pick % len(self.calls))
        self.put(Evidence(name, source, answer, began_at=began_at, version=version))

    @rule(answer=answers, steps=st.integers(1, 7))
    def follow_the_schedule(self, answer, steps):
        for _ in range(steps):
            works = filter(None, map(work_of, self.payment.transactions))
            times = [at for work in works for at in (work.due_at, work.review_at) if at and at > self.now]
            if not self.drain(answer) and times:
                self.wait_until(min(times))

    @invariant()
    def one_success_stands_or_a_person_knows(self):
        standing = [each for each in self.payment.transactions if each.stands]
        if len(standing) > (0 if self.payment.cancelled_at else 1):
            assert any(reason in EMERGENCIES for _, reason in self.cases)

    @invariant()
    def whatever_is_unfinished_has_a_next_step_or_a_case(self):
        for each in self.payment.transactions:
            if each.is_open or (each.state is State.SUCCESS and not each.stands):
                work = work_of(each)
                assert (work and (work.due_at or work.review_at or work.held)) or any(
                    name == each.id for name, _ in self.cases
                )

    @invariant()
    def a_stored_request_has_a_time_to_go(self):
        for each in self.payment.transactions:
            if each.sealed_request or each.sealed_alternates:
                assert each.is_open or each.renew_at
                assert work_of(each).review_at

    def pick(self, number):
        return self.payment.transactions[number % len(self.payment.transactions)]

    def wait_until(self, moment):
        self.now = moment
        for each in self.payment.transactions:
            if is_due(each.review_at, self.now):
                self.put(Review(each.id))

    def claim(self):
        """Gives how many calls were due. The look-up works, and the brake lets everything through."""
        for each in self.payment.transactions:
            if held := held_by(each):
                self.put(Release(each.id, held.hold, self.now))
        due = [
            each
            for each in self.payment.transactions
            if is_due(next_call_at(each), self.now) and self.policy.of(each).mode is not Mode.PAUSED
        ]
        for each in due:
            if only_inquiry_is_due(each, self.now):
                assert self.policy.of(each).has_inquiry
                self.calls.append((each.id, Source.INQUIRY, self.now, each.version))
            elif call := self.put(Begin(each.id)).reply.call:
                self.calls.append((each.id, call, self.now, None))
        return len(due)

    def drain(self, answer):
        """Whatever the answers, the calls that are due at one instant come to an end."""
        for rounds in range(12):
            earlier = len(self.calls)
            if not self.claim():
                return rounds
            while len(self.calls) > earlier:
                self.end_a_call(len(self.calls) - 1, answer)
        raise AssertionError("calls are due at once for ever")

    def put(self, command):
        before, untouched = self.payment, deepcopy(self.payment)
        decision = decide(before, [command], Context(self.policy, self.now, can_unseal=bool))
        self.payment = decision.payment
        assert before == untouched
        for closing in decision.cases_closed:
            self.cases -= {(closing.transaction_id, closing.reason)}
        self.cases |= {(each.transaction_id, each.reason) for each in decision.cases_opened}

        sequences = [each.sequence for each in decision.events]
        assert sequences == list(range(before.last_sequence + 1, self.payment.last_sequence + 1))
        for each in self.payment.transactions:
            assert not is_due(each.review_at, self.now)
            self.check_told_once(before.find(each.id), each, decision.events)
            if earlier := before.find(each.id):
                self.check_moves_up(earlier, each, command)
        if decision.reply.call:
            self.check_call(decision.reply.call, decision.reply.transaction)
        return decision

    def check_moves_up(self, before, after, command):
        if RANKS.get(after.state, 0) < RANKS.get(before.state, 0):
            source = Source.OPERATOR if isinstance(command, Resolve) else getattr(command, "source", None)
            reopened = before.has_no_record and after.is_open
            overruled = before.decided_by is Source.OPERATOR and source not in (None, Source.OPERATOR)
            demoted = source is Source.OPERATOR and before.contested and before.state is State.SUCCESS
            assert reopened or overruled or demoted

    def check_told_once(self, before, after, events):
        own = [
            each
            for each in events
            if each.type.startswith("transaction.") and each.data.transaction_id == after.id
        ]
        told = [each.type.removeprefix("transaction.") for each in own]
        told = [word for word in told if word not in BESIDE_THE_STATE]
        for word in told:
            assert word != self.last_told.get(after.id)
            self.last_told[after.id] = word
        if not after.is_open:
            assert self.last_told[after.id] in ANNOUNCED[after.state]
            if before and before.state is not after.state:
                assert len(set(told) & ANNOUNCED[after.state]) == 1
        if after.state is State.SUCCESS:
            assert (self.last_told[after.id] == "succeeded") == after.stands

    def check_call(self, call, transaction):
        payment, others = self.payment, self.payment.others(transaction)
        assert self.policy.of(transaction).mode is Mode.ACTIVE
        if call is not Source.REVERSAL:
            assert transaction.is_open
            assert transaction.sealed_request
            assert not payment.cancelled_at
            assert not any(each.is_open or each.state is State.SUCCESS for each in others)
            return
        assert transaction.kind is Kind.CHARGE
        if transaction.reversal_reason == "duplicate" and not payment.cancelled_at:
            assert any(each.stands and each.decided_by is not Source.OPERATOR for each in others)


TestOnePayment = OnePayment.TestCase
TestOnePayment.settings = settings(
    max_examples=100,
    stateful_step_count=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
