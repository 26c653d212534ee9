"""What keeps work moving between processes: drains, wake-ups, locks and limits. None of it is remembered."""
