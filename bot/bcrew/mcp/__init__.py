"""`bcrew mcp`: the crew as tools for a coding agent, over the Model Context Protocol.

A model writes every argument, and it may have read anything. So it is trusted less than a person in
a terminal: no link is fetched, files come only from the project, and it gives almost no commands.
"""
