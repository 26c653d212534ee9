"""PortOne, API V2."""

from .adapter import PortOneAdapter, PortOneSettings

__all__ = ["PortOneAdapter", "PortOneSettings"]
