"""Rule 13: the provider's books about one transaction, which every source of evidence feeds."""
