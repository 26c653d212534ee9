"""`payments-worker check`: whether we can work, and what will cause trouble later."""
