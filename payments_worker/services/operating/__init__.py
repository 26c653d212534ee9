"""What operators do and see, on the command line, in the console or by task call."""
