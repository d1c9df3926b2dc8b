"""Titles, notes and further headings are left out. Whatever could be a row is not."""

from pathlib import Path

import pandas as pd
import pytest
from sheets import contents, table

from secure_vfl import DataError

HEADER, ROWS = "id,v,kind", [f"C{k},{k / 4},{'ab'[k % 2]}" for k in range(12)]


def read(*lines, end="\n", **options):
    Path("t.csv").write_bytes(end.join(lines).encode())
    return table("t.csv", **options)


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "lines",
    [
        ["Export of 2024-01-31", "Run 7,,", HEADER, *ROWS],
        [HEADER, "--,---,----", *ROWS, "", "(12 rows affected)"],
        [HEADER, "---+---+---", *ROWS, "12 rows selected.", "Source: CRM; 2024"],
        [HEADER, "Who are you?,How much?,Which kind?", '"{""Id"":1}",{v},{kind}', *ROWS],
        [HEADER, *(f"{row}," for row in ROWS[:5]), *ROWS[5:]],
        [f"{HEADER},,", *ROWS],
        [HEADER, *(f'C{k}, "{k / 4}",  "{"ab"[k % 2]}"' for k in range(12))],
    ],
)
def test_these_are_the_clean_table(lines, end):
    assert contents(read(*lines, end=end)) == contents(read(HEADER, *ROWS))


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, *ROWS, "C12;3,0;a"], "line 14 has 2 cells"),
        ([HEADER, *ROWS, "C12;3.0;a"], "line 14 looks like a row"),
        ([HEADER, *ROWS, "C12\t3.0"], "line 14 looks like a row"),
        ([HEADER, *ROWS, "C12 3.0 a"], "line 14 looks like a row"),
        ([HEADER, *ROWS, '"C12,3.0,a"'], "line 14 looks like a row"),
        ([HEADER, *ROWS, "C12"], "line 14 looks like a row"),
        ([HEADER, 'C20,1,"two\nlines"', "", *ROWS, "C12"], "line 17 looks like a row"),
        ([*ROWS[:2], HEADER, *ROWS[2:]], "line 1 looks like a row, but it stands above the header"),
        ([HEADER, "C20,n.k.,a", *ROWS], "line 2, column 'v': this is not a number"),
        ([HEADER, 'C20,1,"a', *ROWS], "line 2 is not CSV"),
        ([HEADER, 'C20,1,"a', *ROWS, 'C21,1,"b"'], "line 2 is not CSV"),
    ],
)
def test_these_are_errors_with_their_line(lines, message):
    with pytest.raises(DataError, match=message):
        read(*lines)


def test_a_workbook_has_the_same_rules(cli):
    rows = [[k, k / 4, "ab"[k % 2]] for k in range(12)]
    names, questions = ["id", "v", "kind"], ["Who?", "How much?", "Which?"]
    pd.DataFrame([names, questions, *rows]).to_excel("t.xlsx", index=False, header=False)
    assert len(found := table("t.xlsx")) == 12 and "1 row(s) of headings" in found.notes[0]
    pd.DataFrame([rows[1], names, *rows[2:]]).to_excel("t.xlsx", index=False, header=False)
    assert "row 1 looks like a row" in cli.error("inspect", "t.xlsx", "--id", "id")


def test_a_quoted_cell_keeps_its_separators_and_quotes(cli):
    levels = read(HEADER, 'C1,1, "a, b"', 'C2,2,"c, ""d"""', 'C3,3,5" disk').columns["kind"].levels
    assert levels == ('5" disk', "a, b", 'c, "d"')
