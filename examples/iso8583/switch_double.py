"""A card switch with a ledger, on a loopback port. Run it to have one approved purchase to ask about."""

import socketserver
import sys
import threading
from contextlib import suppress

import iso8583
from iso4217 import Currency
from iso8583.specs import default_ascii

from payments_worker.providers.contract import BlockingDouble, example_transaction

ACQUIRER, TRANSMITTED = "123456", "0102140231"


class Line(socketserver.StreamRequestHandler):
    def handle(self):
        if message := self.rfile.read(int.from_bytes(self.rfile.read(2))):
            reply = self.server.switch.answer(iso8583.decode(message, default_ascii)[0])
            self.wfile.write(len(reply).to_bytes(2) + reply)


class Switch(BlockingDouble):
    def __init__(self, port=0):
        # By trace number and time of transmission.
        self.purchases = {}
        self.numbers = {}
        self.spoil = self.mistaken_for = None
        self.server = socketserver.ThreadingTCPServer(("127.0.0.1", port), Line)
        self.server.switch, self.server.daemon_threads = self, True
        self.url = f"tcp://127.0.0.1:{self.server.server_address[1]}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, message):
        reply = {field: message[field] for field in ("7", "11", "32", "41", "90")}
        reply["t"] = {"0600": "0610", "0400": "0410"}[message["t"]]
        if self.mistaken_for:
            reply["90"] = "0200" + self.mistaken_for + reply["90"][20:]
        original = reply["90"]
        purchase = self.purchases.get(original[4:20]) if original[20:31] == ACQUIRER.zfill(11) else None
        if purchase is None:
            reply["39"] = "25"
        elif message["t"] == "0600":
            outcome = purchase["code"] + "R" * purchase["reversed"]
            reply |= {"39": "00", "48": outcome, **purchase["fields"]}
        elif purchase["code"] != "00" or any(
            message[each] != purchase["fields"][each] for each in ("4", "49")
        ):
            reply["39"] = "12"
        else:
            # A reversal that is repeated is acknowledged again, and gives nothing more back.
            purchase["reversed"], reply["39"] = True, "00"
        return self.spoil(reply) if self.spoil else encoded(reply)

    def transaction(self, reference):
        number = self.numbers.setdefault(reference, len(self.numbers) + 1)
        return example_transaction(reference, lookup={"stan": str(number), "transmitted": TRANSMITTED})

    def enter(self, transaction, code):
        fields = {
            "4": str(transaction.amount_minor).zfill(12),
            "37": str(700200000001 + len(self.purchases)),
            "49": str(Currency(transaction.currency).number).zfill(3),
        }
        self.purchases[key_of(transaction)] = {"code": code, "reversed": False, "fields": fields}

    def approve(self, transaction):
        self.enter(transaction, "00")

    def decline(self, transaction):
        self.enter(transaction, "51")

    def leave_processing(self, transaction):
        self.enter(transaction, "09")

    def paid_minor(self, transaction):
        purchase = self.purchases.get(key_of(transaction))
        has_paid = purchase and purchase["code"] == "00" and not purchase["reversed"]
        return int(purchase["fields"]["4"]) if has_paid else 0

    def garble(self):
        spoilers = {
            "nothing": lambda _: b"",
            "a proxy's page": lambda _: b"HTTP/1.1 502 Bad Gateway",
            "half a message": lambda reply: encoded(reply)[:40],
            "a format error": lambda reply: encoded(reply | {"39": "30"}),
            "a system malfunction": lambda reply: encoded(reply | {"39": "96"}),
            "an echo test": lambda reply: encoded(reply | {"t": "0810", "39": "00"}),
            "another trace number": lambda reply: encoded(reply | {"11": "000000"}),
        }
        for name, spoil in spoilers.items():
            self.spoil = spoil
            yield name

    def answer_about(self, transaction):
        self.mistaken_for = key_of(transaction)


def encoded(message):
    return bytes(iso8583.encode(message, default_ascii)[0])


def key_of(transaction):
    return transaction.lookup["stan"].zfill(6) + transaction.lookup["transmitted"]


if __name__ == "__main__":
    switch = Switch(int(sys.argv[1]))
    switch.approve(switch.transaction("order-1"))
    print(f"Listening on {switch.url}", flush=True)
    with suppress(KeyboardInterrupt):
        threading.Event().wait()
