"""`bcrew plan` and `bcrew build`. Chat code may import only `planning`: the rest use git."""
