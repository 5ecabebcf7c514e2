"""`bcrew serve`: debates in the threads of any chat platform."""
