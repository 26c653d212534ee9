"""Starts and stops the whole system, and the embedded servers."""
