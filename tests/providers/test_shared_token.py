"""One OAuth token for all processes, at a provider that revokes a token when it grants the next."""

from contextlib import closing
from queue import SimpleQueue
from time import monotonic

import pytest

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import TimeoutType
from payments_worker.providers.contract import drive, example_transaction
from payments_worker.providers.replies import guarded
from payments_worker.runtime.redis_link import RedisLink
from payments_worker.services.tokens import SharedTokens
from payments_worker.services.vault import Vault
from payments_worker.transport.drivers import open_transport
from payments_worker.transport.messages import Job, NoReply
from tests.providers.mapped import load, reply
from tests.providers.serving import served

TRANSACTION = example_transaction("t1")


class OneLiveToken:
    def __init__(self):
        self.grants, self.live = 0, None

    def handle(self, request):
        if request.url.endswith("/token"):
            if b"client_secret=right" not in request.body:
                return reply({"error": "invalid_client"}, 401)
            self.grants += 1
            self.live = f"live-token-{self.grants}"
            return reply({"access_token": self.live, "expires_in": 1000})
        if request.headers["Authorization"] != f"Bearer {self.live}":
            return reply({}, 401)
        return reply({"transaction_id": "t1", "status": "PROCESSING"})

    def answers(self, adapter):
        return drive(adapter.inquire(TRANSACTION), self.handle).status is Status.PROCESSING


@pytest.fixture
def provider():
    return OneLiveToken()


@pytest.fixture
def link(redis_url):
    link = RedisLink(redis_url)
    yield link
    link.client.close()


@pytest.fixture
def process(link):
    """An adapter that shares nothing with the others but Redis."""

    def process(url="https://provider.example", secret="right", keys=("key",)):
        oauth = {"token_url": f"{url}/token", "client_id": "id", "client_secret": secret}
        adapter = load(base_url=url, oauth=oauth | {"credentials_in": "body"})
        adapter.token_store = SharedTokens(link, Vault(keys))
        return adapter

    return process


def test_processes_that_start_together_get_one_token(provider, process):
    finished = SimpleQueue()
    with served(provider.handle) as url:
        adapters = [process(url) for _ in range(4)]
        operations = [guarded(each.inquire(TRANSACTION)) for _ in range(3) for each in adapters]
        with closing(
            open_transport(adapters[0].settings.model_copy(update={"max_in_flight": 4}))
        ) as transport:
            transport.start([Job(each, 30, 30, monotonic() + 60) for each in operations], finished.put)
            answers = [finished.get(timeout=60).result.status for _ in operations]

    assert (set(answers), provider.grants) == ({Status.PROCESSING}, 1)


def test_the_token_is_stored_encrypted_and_ends_before_it_expires(provider, process, link):
    assert provider.answers(process())

    (key,) = link.client.keys()
    assert b"live-token" not in key + link.client.get(key)
    assert 0 < link.client.ttl(key) <= 800


def test_a_revoked_token_is_replaced_once_for_all(provider, process):
    adapters = [process() for _ in range(3)]
    assert all(map(provider.answers, adapters))
    provider.live = None

    assert all(map(provider.answers, adapters))
    assert provider.grants == 2


def test_a_wrong_secret_borrows_no_token_and_holds_nobody_up(provider, process, link):
    assert provider.answers(process())

    assert drive(process(secret="wrong").inquire(TRANSACTION), provider.handle).credential_refused
    assert link.client.keys("*turn*") == []


def test_a_fetch_that_got_no_reply_is_tried_again_at_once(provider, process):
    def lose(_):
        raise NoReply(TimeoutType.CONNECTION, "refused")

    adapter = process()

    assert drive(adapter.inquire(TRANSACTION), lose).timeout_type is TimeoutType.CONNECTION
    assert provider.answers(adapter)


@pytest.mark.parametrize("keys", [("another",), ()])
def test_without_the_key_a_process_fetches_its_own(provider, process, keys):
    assert provider.answers(process())

    assert (provider.answers(process(keys=keys)), provider.grants) == (True, 2)


def test_without_redis_a_process_fetches_its_own(provider, process, tmp_path, link):
    link.client = type(link.client)(unix_socket_path=str(tmp_path / "none"), retry=None)

    assert provider.answers(process())
