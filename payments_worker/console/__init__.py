"""The operations console: pages over the services, with no SQL and no rules of its own."""
