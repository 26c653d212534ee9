"""The gateway's side. Modules here import only requests and the standard library as they load."""
