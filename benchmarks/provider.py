"""The provider and the gateway's event endpoint, as cheap as they can be: they share the contenders' cores.

An id says what is to happen: "t7-3F" is PROCESSING twice, and FAILED at its third inquiry.
"""

import asyncio
import json
import sys
import time
from collections import Counter

import uvloop

asked = Counter()
# For each path of ours: how many requests came, and for ids that start with "watch", when.
counts = Counter()
arrivals = []


def response(status, body=b""):
    head = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % (status, len(body)) + body


def inquiry_reply(transaction_id):
    needed = transaction_id[-2] - ord("0")
    if needed > 1:
        asked[transaction_id] += 1
    if needed > 1 and asked[transaction_id] < needed:
        status, code = b"PROCESSING", b"09"
    else:
        asked.pop(transaction_id, None)
        status, code = (b"SUCCESS", b"00") if transaction_id.endswith(b"S") else (b"FAILED", b"51")
    body = (
        b'{"transaction_id":"%s","status":"%s","amount_minor":4990,"currency":"EUR",'
        b'"provider_reference":"ref-%s","code":"%s"}'
    )
    return response(b"200 OK", body % (transaction_id, status, transaction_id, code))


class Connection(asyncio.Protocol):
    def __init__(self, latency_seconds):
        self.latency_seconds, self.buffer = latency_seconds, b""

    def connection_made(self, transport):
        self.transport, self.loop = transport, asyncio.get_running_loop()

    def data_received(self, data):
        data = self.buffer + data
        head, found, body = data.partition(b"\r\n\r\n")
        length = (
            head.lower().partition(b"content-length:")[2].partition(b"\r")[0] if data[0] == ord("P") else 0
        )
        self.buffer = data if not found or len(body) < int(length or 0) else b""
        if not self.buffer:
            self.serve(head.split(b" ", 2)[1], body)

    def serve(self, path, body):
        if path == b"/stats":
            stats = {"counts": counts, "arrivals": arrivals}
            self.send(response(b"200 OK", json.dumps(stats).encode()))
        elif path == b"/events":
            counts["events"] += 1
            if b'"watch' in body:
                event = json.loads(body)
                arrivals.append((event["type"], event["data"]["transaction_id"], time.time()))
            self.send(response(b"200 OK"))
        else:
            counts["inquiries"] += 1
            transaction_id = path.rpartition(b"/")[2]
            if transaction_id.startswith(b"watch"):
                arrivals.append(("inquiry", transaction_id.decode(), time.time()))
            if self.latency_seconds:
                self.loop.call_later(self.latency_seconds, self.send, inquiry_reply(transaction_id))
            else:
                self.send(inquiry_reply(transaction_id))

    def send(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)


async def main(port, latency_seconds):
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(latency_seconds), "127.0.0.1", port, backlog=8192)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), float(sys.argv[2])))
