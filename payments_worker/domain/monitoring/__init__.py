"""What is measured, and when a provider counts as sick or a person is woken."""
