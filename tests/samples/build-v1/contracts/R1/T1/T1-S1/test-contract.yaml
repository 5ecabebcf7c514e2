_schema: bcrew-test-contract
_version: 1
tests:
- test: test_sub
  checks: it
amendments: []
tree: 7ff304f4e69a81df019c4043eadc00279c809ee6
seen_failing:
- tests/test_sub.py::test_sub
output: |-
  ============================= test session starts ==============================
  platform linux -- Python 3.11.7, pytest-9.2.0, pluggy-1.7.0
  rootdir: .
  configfile: pyproject.toml
  collected 2 items

  tests/test_calc.py .                                                     [ 50%]
  tests/test_sub.py F                                                      [100%]

  =================================== FAILURES ===================================
  ___________________________________ test_sub ___________________________________

      def test_sub():
  >       assert calc.sub(5, 3) == 2
                 ^^^^^^^^
  E       AttributeError: module 'calc' has no attribute 'sub'

  tests/test_sub.py:5: AttributeError
  =========================== short test summary info ============================
  FAILED tests/test_sub.py::test_sub - AttributeError: module 'calc' has no attribute 'sub'
  ========================= 1 failed, 1 passed in 0.05s ==========================
