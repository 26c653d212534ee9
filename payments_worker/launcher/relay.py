"""Passes a child's output on as whole JSON lines."""

import os
import threading
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import BinaryIO

import msgspec

_writing = threading.Lock()


class Relay:
    """The child writes to `descriptor`. Close it when the child has ended."""

    def __init__(self, name: str, output: BinaryIO) -> None:
        self._name, self._output = name, output
        self._latest: deque[bytes] = deque(maxlen=8)
        source, self.descriptor = os.pipe()
        self._thread = threading.Thread(target=self._run, args=(source,), name=f"relay-{name}", daemon=True)
        self._thread.start()

    def last_words(self) -> str:
        return b"\n".join(self._latest.copy()).decode(errors="replace")

    def close(self) -> None:
        os.close(self.descriptor)
        self._thread.join(timeout=5)

    def _run(self, source: int) -> None:
        unfinished = b""
        while chunk := os.read(source, 1 << 16):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            lines = [line for line in lines if line.strip()]
            self._latest.extend(lines)
            # If nobody reads our output any more, the child must still be able to write.
            with _writing, suppress(OSError):
                self._output.write(b"".join(self._as_json(line) + b"\n" for line in lines))
                self._output.flush()
        os.close(source)

    def _as_json(self, line: bytes) -> bytes:
        if line.startswith(b'{"'):
            return line
        text, now = line.decode(errors="replace"), datetime.now(UTC)
        return msgspec.json.encode({"event": text, "process": self._name, "timestamp": now})
