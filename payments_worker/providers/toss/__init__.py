"""Toss Payments, core API v1."""

from .adapter import TossAdapter, TossSettings

__all__ = ["TossAdapter", "TossSettings"]
