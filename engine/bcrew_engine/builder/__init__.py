"""Turns a request into tested commits. Start reading at `runner`, then `phases` and `gates`."""
