"""HTTP drivers. They run operations, and know nothing about payments."""
