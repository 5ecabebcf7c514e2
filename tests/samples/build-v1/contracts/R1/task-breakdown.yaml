_schema: bcrew-task-breakdown
_version: 1
request: Add sub and shout
plan:
  title: Two helpers
  assumptions:
  - Integers do
  tasks:
  - id: T1
    title: The task to add sub
    subtasks:
    - id: T1-S1
      title: Add sub
      done_when: Ok
  - id: T2
    title: The task to add shout
    subtasks:
    - id: T2-S1
      title: Add shout
      done_when: Ok
  paths:
  - calc.py
  - words.py
  - tests
