"""The one error that the stack raises."""


class StackError(Exception):
    """Its message is written for the person at the terminal: print it without a traceback."""
