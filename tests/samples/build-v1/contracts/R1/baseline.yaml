_schema: bcrew-baseline
_version: 1
passed: true
command: python3 -m pytest
tree: 6438bd0c5aa4ab43bbff905e19acceab5b961131
exit_code: 0
judged_by: each test
counts:
  passed: 1
new_tests: {}
output: |-
  ============================= test session starts ==============================
  platform linux -- Python 3.11.7, pytest-9.2.0, pluggy-1.7.0
  rootdir: .
  configfile: pyproject.toml
  collected 1 item

  tests/test_calc.py .                                                     [100%]

  ============================== 1 passed in 0.02s ===============================
