"""The same job on other queues. Each module has `load(ids)` and `work()`, and is run by __main__.py."""
