_schema: bcrew-explored
_version: 1
summary: A calculator.
conventions:
- Flat modules
key_files: []
