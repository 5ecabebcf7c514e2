"""The crew against one model that is asked once. docs/quality.md gives the method."""
