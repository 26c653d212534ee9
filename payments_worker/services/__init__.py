"""The use cases, a folder for each group. Every service takes the `Core`."""
