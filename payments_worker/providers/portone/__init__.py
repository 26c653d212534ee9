"""PortOne, API V2."""

from .adapter import PortOneAdapter
from .settings import PortOneSettings

__all__ = ["PortOneAdapter", "PortOneSettings"]
