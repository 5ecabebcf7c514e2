_schema: bcrew-setbacks
_version: 1
subtask: Add sub
setbacks:
- gate: 2
  why: 'GATE-2: These new tests did not pass: tests/test_sub.py::test_sub.'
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
    E       assert -2 == 2
    E        +  where -2 = <function sub at 0x7fa3ab9de3e0>(5, 3)
    E        +    where <function sub at 0x7fa3ab9de3e0> = calc.sub

    tests/test_sub.py:5: AssertionError
    =========================== short test summary info ============================
    FAILED tests/test_sub.py::test_sub - assert -2 == 2
     +  where -2 = <function sub at 0x7fa3ab9de3e0>(5, 3)
     +    where <function sub at 0x7fa3ab9de3e0> = calc.sub
    ========================= 1 failed, 1 passed in 0.07s ==========================
