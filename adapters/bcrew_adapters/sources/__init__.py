"""What a debate argues from: files, and the pages that people link to."""
