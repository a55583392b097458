from fairtime.commands.app import main

__all__ = ["main"]
