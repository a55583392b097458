"""`fairtime explain`: a Dossier to an answer. It quotes the controller's decision, and never makes it again."""
