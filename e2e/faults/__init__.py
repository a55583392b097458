"""Faults, dealt to the controller on the local stack under seeded load, and a judge of what they leave behind."""
