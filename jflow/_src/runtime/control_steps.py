"""Steps for conditionals and loops."""
