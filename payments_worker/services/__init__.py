"""One file for each use case. Whatever changes a payment goes through apply.py."""
