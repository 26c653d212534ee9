"""Timeouts that the hook never saw: files to import, and the gateway's own table."""
