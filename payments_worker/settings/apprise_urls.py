"""Reading an alert address, which is a secret."""

import logging

from apprise import Apprise, NotifyBase

# Apprise's warnings quote addresses and replies, so we log failures ourselves.
logging.getLogger("apprise").disabled = True


def open_destination(url: str) -> NotifyBase | None:
    return Apprise.instantiate(url)
