_schema: bcrew-design-contract
_version: 1
interfaces:
- f(x)
files:
- calc.py
invariants:
- id: I1
  rule: Nothing prints
  command: '! grep -n print calc.py'
- id: I2
  rule: It stays pure
  command: ''
withdrawn: []
