"""The manual, and the program that writes its one generated page."""
