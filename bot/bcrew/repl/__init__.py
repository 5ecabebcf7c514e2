"""`bcrew start` and `sessions resume`: a debate in this terminal."""
