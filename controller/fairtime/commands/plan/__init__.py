"""What a new budget tree would change. Nothing here writes."""
