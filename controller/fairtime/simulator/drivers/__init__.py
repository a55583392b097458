"""Ways to run a pool on the model of Kueue: steered by fairtime, or left to itself."""
