"""Speed, measured. docs/performance.md gives the commands and the current figures."""
