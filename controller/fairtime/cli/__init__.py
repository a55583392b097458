"""The console script's address, which installed launchers still name. The commands are in `fairtime.commands`."""
