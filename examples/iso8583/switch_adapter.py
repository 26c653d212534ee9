"""Inquires and reverses at a card switch, in ISO 8583:1987 over TCP. See README.md for the dialect."""

import socket
from datetime import UTC, datetime
from secrets import randbelow
from urllib.parse import urlsplit

import iso8583
from iso4217 import Currency
from iso8583.specs import default_ascii
from pydantic import Field

from payments_worker.domain.evidence import Answer, Status
from payments_worker.domain.model import Kind, TimeoutType
from payments_worker.providers.blocking import BlockingAdapter, BlockingSettings
from payments_worker.providers.declines import declined
from payments_worker.providers.replies import Unanswered
from payments_worker.transport.messages import NoReply

APPROVED, NO_SUCH_RECORD, IN_PROGRESS, INVALID = "00", "25", "09", "12"
# These tell of the switch's own trouble, which may hide an approval.
UNDECIDED = ("91", "96")
CURRENCIES = {f"{each.number:03}": each.code for each in Currency}


class SwitchSettings(BlockingSettings):
    acquirer_id: str = Field(pattern=r"^[0-9]{1,11}$")
    terminal_id: str = Field(pattern=r"^[A-Za-z0-9]{8}$")


class SwitchAdapter(BlockingAdapter):
    settings_class = SwitchSettings
    has_send = False
    # Fields 11 and 7 of the original request, which together name it.
    lookup_keys = ("stan", "transmitted")
    new_attempts_lack = "it is asked by the trace number that the gateway chose"

    def inquire_blocking(self, transaction, deadline):
        reply = self.exchange("0600", transaction, {}, deadline)
        if reply["39"] == NO_SUCH_RECORD:
            return Answer(Status.NOT_FOUND)
        if reply["39"] != APPROVED:
            raise Unanswered("the switch did not answer the inquiry")
        # Field 39 is about the inquiry. What became of the original is in field 48.
        code, reversed_mark = reply["48"][:2], reply["48"][2:]
        if reversed_mark == "R":
            return Answer(Status.REVERSED, provider_reference=reply["37"])
        if code in UNDECIDED or reversed_mark:
            raise Unanswered("the switch does not know how it ended")
        if code == IN_PROGRESS:
            return Answer(Status.PROCESSING)
        if code == APPROVED:
            return Answer(Status.SUCCESS, int(reply["4"]), CURRENCIES[reply["49"]], reply["37"], code)
        return declined(code, self.settings.decline_codes, provider_reference=reply["37"])

    def reverse_blocking(self, transaction, deadline):
        money = {"4": f"{transaction.amount_minor:012}", "49": f"{Currency(transaction.currency).number:03}"}
        code = self.exchange("0400", transaction, money, deadline)["39"]
        statuses = {
            APPROVED: Status.REVERSED,
            NO_SUCH_RECORD: Status.NOT_FOUND,
            INVALID: Status.NOT_REVERSIBLE,
        }
        return Answer(statuses.get(code, Status.NO_ANSWER), code=code)

    def exchange(self, message_type, transaction, fields, deadline):
        if transaction.kind is not Kind.CHARGE:
            raise Unanswered("only charges are followed at this switch")
        stan, transmitted = transaction.lookup["stan"], transaction.lookup["transmitted"]
        if not (len(stan) <= 6 and len(transmitted) == 10 and (stan + transmitted).isdecimal()):
            raise Unanswered("lookup.stan is up to 6 digits, and lookup.transmitted is MMDDhhmmss")
        message = fields | {
            "t": message_type,
            "7": f"{datetime.now(UTC):%m%d%H%M%S}",
            "11": f"{randbelow(999_999) + 1:06}",
            "32": self.settings.acquirer_id,
            "41": self.settings.terminal_id,
            "90": f"0200{stan:0>6}{transmitted}{self.settings.acquirer_id:0>11}{'':0>11}",
        }
        encoded, _ = iso8583.encode(message, default_ascii)
        reply, _ = iso8583.decode(self.round_trip(encoded, deadline), default_ascii)
        echoed = (reply["t"], reply["11"], reply["90"])
        if echoed != (f"{message_type[:2]}10", message["11"], message["90"]):
            raise Unanswered("the reply is to another message")
        return reply

    def round_trip(self, message, deadline):
        address = urlsplit(self.settings.base_url)
        try:
            line = socket.create_connection((address.hostname, address.port), deadline.connect_timeout())
        except OSError:
            raise NoReply(TimeoutType.CONNECTION, "could not connect") from None
        with line:
            # Asked just before writing, so that nothing leaves once the time is up.
            line.settimeout(deadline.read_timeout())
            line.sendall(len(message).to_bytes(2) + message)
            return receive(line, int.from_bytes(receive(line, 2, deadline)), deadline)


def receive(line, size, deadline):
    received = b""
    while len(received) < size:
        line.settimeout(deadline.read_timeout())
        if not (chunk := line.recv(size - len(received))):
            raise ConnectionResetError
        received += chunk
    return received
