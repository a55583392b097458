"""The command line. It decides nothing."""
