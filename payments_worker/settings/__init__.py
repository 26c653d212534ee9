"""Configuration: one TOML file, any key of which the environment can set."""

from .root import Settings, load_settings
from .values import ConfigurationError

__all__ = ["ConfigurationError", "Settings", "load_settings"]
