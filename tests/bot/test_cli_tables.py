import sys

from rich.text import Text

from bcrew.cli.console import print_table


def test_a_long_table_in_a_terminal_is_aligned_with_one_line_for_each_row(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    rows = [("1", "끝남", "[bold]빵"), *(("22", "ended", "Bikes?"),) * 300]
    print_table("ID|Status|Topic", ([*map(Text, row)] for row in rows))
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == ["ID  Status  Topic", "1   끝남    [bold]빵", "22  ended   Bikes?"]
    assert len(lines) == 302
