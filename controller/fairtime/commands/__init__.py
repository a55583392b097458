"""The command line: a module or a folder for each command, with its flags, its reads and its printing.

A command is the function of its own name, and in a folder it stands in `__init__.py`. `app` imports them all to answer
`--help`, so each imports what is slow, such as Kubernetes' client or pydantic, only once it runs.
"""
