"""`fairtime report`: what each budget was owed and got."""
