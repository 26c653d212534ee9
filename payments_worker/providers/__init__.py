"""Adapters: each turns one provider's protocol into answers, and does no I/O."""
