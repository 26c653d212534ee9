"""Reconciliation: a provider's books close what inquiries cannot, and check all that we decided."""
