"""The command line: a module or a folder for each command, with its flags, its reads and its printing."""
