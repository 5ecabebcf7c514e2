"""Works on a git repository on this machine. Code that a chat can reach must not import this."""
