"""Real faults on real processes, under load: `python -m tests.chaos`. It is not part of the default suite."""
