_schema: bcrew-knowledge
_version: 1
decisions:
- text: Helpers like sub stay pure.
  request: R1
pitfalls:
- text: Mind signs.
  request: R1
