"""Reconciliation: staged reports, what is kept of them, and their runs."""
