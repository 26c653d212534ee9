"""The gateway's side. It runs on Python 3.10, and loads only requests and the standard library."""
