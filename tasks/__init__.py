"""Thin Celery entry points. Importing this package registers the tasks and the beat schedule."""

from . import drains, intake, maintenance, operators, process, retention, settlement, source

__all__ = ["drains", "intake", "maintenance", "operators", "process", "retention", "settlement", "source"]
