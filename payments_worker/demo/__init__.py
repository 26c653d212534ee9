"""`payments-worker demo`: a mock gateway, providers that misbehave, and an audit by their ledgers."""
