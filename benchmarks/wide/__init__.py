"""Every feature through every interface, at a small size and at ten times that."""
