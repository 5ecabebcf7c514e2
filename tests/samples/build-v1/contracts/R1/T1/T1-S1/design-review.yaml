_schema: bcrew-design-review
_version: 1
findings:
- invariant: I1
  holds: true
  by: command
  detail: '`! grep -n print calc.py` exited 0'
- invariant: I2
  holds: true
  by: review
  detail: I read the diff.
