"""`bcrew serve`: debates in the threads of any chat platform.

A message goes one way: platform -> handlers -> Store.add -> worker -> runner -> publisher.
"""
