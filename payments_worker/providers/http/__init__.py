"""The `http` adapter: any provider, described by configuration alone."""

from .adapter import HttpAdapter
from .mapping import HttpSettings

__all__ = ["HttpAdapter", "HttpSettings"]
