"""Thin Celery entry points. Importing this package registers the tasks and the beat schedule."""

from . import drains, health, intake, maintenance, operators, process

__all__ = ["drains", "health", "intake", "maintenance", "operators", "process"]
