"""Each check turns facts into findings, with no I/O and no clock."""
