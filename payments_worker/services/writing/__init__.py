"""The one write path. Whatever changes a payment goes through apply.py."""
