_schema: bcrew-test-result
_version: 1
passed: true
command: python3 -m pytest
tree: a5cc2ccf82eab3ae1eaa3e22ea286cb7f375bcad
exit_code: 0
judged_by: each test
counts:
  passed: 2
new_tests:
  tests/test_sub.py::test_sub: passed
output: |-
  ============================= test session starts ==============================
  platform linux -- Python 3.11.7, pytest-9.2.0, pluggy-1.7.0
  rootdir: .
  configfile: pyproject.toml
  collected 2 items

  tests/test_calc.py .                                                     [ 50%]
  tests/test_sub.py .                                                      [100%]

  ============================== 2 passed in 0.05s ===============================
