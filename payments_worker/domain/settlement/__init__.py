"""What a provider's books mean for our records."""
