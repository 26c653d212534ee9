"""One mapped call: a request, and the steps that its reply may lead to."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...domain.evidence import Answer, Status, no_answer
from ...settings import ConfigurationError
from ...transport.messages import Operation, Reply, Request
from .calls import RequestBuilder
from .mapping import CallMapping, HttpSettings, ReplyMapping, StepMapping
from .problems import check_reply, meanings_in
from .reading import STATUSES, Onward, Reader, ReplyKeys
from .templates import IDENTIFIERS, Given, Missing, Templates

# Sends a request with our credentials. None if no token was granted.
Exchange = Callable[[Request], Operation[Reply | None]]

# Of several rows of ours, the one that matters most speaks first.
_ORDER = (
    Status.NO_ANSWER,
    Status.NOT_REVERSIBLE,
    Status.SUCCESS,
    Status.PROCESSING,
    Status.RETURNED,
    Status.REVERSED,
    Status.FAILED,
    Status.NOT_FOUND,
)


class Scope(NamedTuple):
    """Where a call is written."""

    settings: HttpSettings
    # "" or such as "refund.", and the reply keys that its calls share.
    section: str
    reply: ReplyMapping | None
    # inquiry, send or reversal.
    role: str


class Step:
    def __init__(self, name: str, step: StepMapping, scope: Scope, *, is_first: bool = True) -> None:
        settings = scope.settings
        self.builder = RequestBuilder(name, step, settings)
        keys, templates = ReplyKeys(name, step.reply, scope.reply, scope.section), Templates(settings)
        check_reply(scope.role, keys, step.then)
        self.reader = Reader(keys, settings, templates)
        reply = keys.mapping
        self._expected = None
        if reply.reference:
            self._expected = templates.text(keys.key("expected_reference"), reply.expected_reference)
        # The reply's placeholders are tried before the request leaves, so that its answer is never wasted.
        self._needed = templates.values
        self.required = self.builder.required | templates.required
        self.picks_row = bool(reply.select and (reply.reference or self.reader.selects_by_placeholder))
        # What says which transaction it is about.
        self.naming = self.builder.naming | (templates.naming if self.picks_row else set())
        self._check_placeholders(name, scope, self.builder.placeholders | templates.used, is_first=is_first)
        if reply.select and self.builder.has_fixed_path and not self.picks_row:
            problem = "a provider may ignore a filter; pick our rows with reference, or with a placeholder"
            raise ConfigurationError(f"{keys.key('select')}: {problem}")
        self.reverses_one_row = bool(
            scope.role == "reversal" and settings.separate_references and reply.provider_reference
        )
        leads_to = set(meanings_in(reply).values()) - set(STATUSES)
        for unused in step.then.keys() - leads_to:
            raise ConfigurationError(
                f"{name}.then.{unused}: no status of the reply before leads to this step"
            )
        self._then = {
            key: Step(f"{name}.then.{key}", each, scope, is_first=False) for key, each in step.then.items()
        }
        self.depth: int = 1 + max((each.depth for each in self._then.values()), default=0)

    def with_later(self) -> "Iterator[Step]":
        yield self
        for step in self._then.values():
            yield from step.with_later()

    def prepare(self, given: Given) -> Request:
        """Raises Missing."""
        for value in self._needed:
            value(given)
        return self.builder.build(given)

    def run(self, request: Request, given: Given, exchange: Exchange) -> Operation[Answer]:
        expected = self._expected(given) if self._expected else None
        if (reply := (yield from exchange(request))) is None:
            return Answer(Status.NO_ANSWER, credential_refused=True, reason="no access token was granted")
        only = given.transaction.provider_reference if self.reverses_one_row else None
        readings = self.reader.read_reply(reply, given, expected, only)
        answers = [each for each in readings if isinstance(each, Answer)]
        onward = [each for each in readings if isinstance(each, Onward)]
        if len(onward) > 1:
            return no_answer("several rows of ours lead to a next step, and nothing says which is meant")
        if onward and not any(answer.status is Status.NO_ANSWER for answer in answers):
            step, given = self._then[onward[0].step], given._replace(found=onward[0].found)
            answers.append((yield from step.run(step.prepare(given), given, exchange)))
        return answers[0] if len(answers) == 1 else _together(answers)

    def _check_placeholders(self, name: str, scope: Scope, used: set[str], *, is_first: bool) -> None:
        if scope.role != "send" and "request" in _groups(used):
            problem = "only send has the stored request; put what this call needs in lookup"
            raise ConfigurationError(f"{name}: {problem}")
        if is_first and "found" in _groups(used):
            raise ConfigurationError(f"{name}: only a step under then has {{found}}")
        naming = (self.naming | self.builder.naming_anywhere) - scope.settings.shared_lookups
        if not _groups(naming) & {*IDENTIFIERS, "lookup", "found"}:
            raise ConfigurationError(
                f"{name}: nothing in it says which transaction it is about; "
                "use {transaction_id}, {idempotency_key} or {lookup.NAME}"
            )


class Call:
    """A call with its alternatives."""

    def __init__(self, name: str, call: CallMapping, scope: Scope) -> None:
        self.name, self.may_replay = name, call.replay
        self.mappings = [call]
        while otherwise := self.mappings[-1].otherwise:
            self.mappings.append(otherwise)
        self.first_steps = [
            Step(name + ".otherwise" * number, each, scope) for number, each in enumerate(self.mappings)
        ]
        self.steps = [step for first in self.first_steps for step in first.with_later()]
        needs = [set().union(*(step.required for step in first.with_later())) for first in self.first_steps]
        self.required: set[str] = set.intersection(*needs)

    def choose(self, given: Given) -> tuple[Step, Request]:
        """The first alternative for which the report has every value. Raises Missing."""
        for step in self.first_steps[:-1]:
            try:
                return step, step.prepare(given)
            except Missing:
                continue
        return self.first_steps[-1], self.first_steps[-1].prepare(given)


def _groups(placeholders: set[str]) -> set[str]:
    return {placeholder.partition(".")[0] for placeholder in placeholders}


def _together(answers: list[Answer]) -> Answer:
    every = [each for answer in answers for each in (answer, *answer.others)]
    first, *rest = sorted(every, key=lambda each: (_ORDER.index(each.status), not each.may_still_succeed))
    for each in every:
        each.others = ()
    if first.status in (Status.NO_ANSWER, Status.NOT_REVERSIBLE, Status.NOT_FOUND):
        return first
    # A refusal that names no execution would be taken for the refusal of the first.
    others = [
        each
        for each in rest
        if each.status is not Status.NOT_FOUND
        and (each.status is not Status.FAILED or each.provider_reference)
    ]
    names = {(each.provider_reference, each.movement_id) for each in (first, *others)}
    if len(names) <= len(others):
        return no_answer("several rows are ours, and provider_reference does not tell them apart")
    first.others = tuple(others)
    return first
