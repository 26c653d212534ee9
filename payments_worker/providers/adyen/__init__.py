"""Adyen, Checkout API v71."""

from .adapter import AdyenAdapter
from .settings import AdyenSettings

__all__ = ["AdyenAdapter", "AdyenSettings"]
