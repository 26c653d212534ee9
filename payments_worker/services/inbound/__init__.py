"""What is brought to us: reports, requests for attempts, callbacks and other evidence."""
