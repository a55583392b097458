"""Records in, tables and words out."""
