_schema: bcrew-design-brief
_version: 1
approach: Plain functions.
decisions: []
