import csv
import io
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from silr_rl.report.blocks import Column, Estimate, Figure, Table
from silr_rl.report.exports import figure_files, table_files
from silr_rl.report.figures import Bar, intervals

COLUMNS = [Column("arm"), Column("gap", "+.2f")]


def exported(rows, suffix):
    return table_files(Table("t", "Title\n\\input{x}", COLUMNS, rows))[suffix].decode()


def test_csv_keeps_precision_and_leaves_the_undefined_empty():
    text = exported([["a,b", Estimate(-1 / 3, [-0.5, 0.25])], ["c", Estimate(None, None)], ["d", ""]], "csv")
    assert list(csv.reader(io.StringIO(text))) == [
        ["arm", "gap", "gap low", "gap high"],
        ["a,b", repr(-1 / 3), "-0.5", "0.25"],
        ["c", "", "", ""],
        ["d", "", "", ""],
    ]


@given(st.text('=+-@ \t\r\n",a1', max_size=6))
def test_no_text_becomes_a_formula_or_another_cell(text):
    [_, (cell, number)] = csv.reader(io.StringIO(exported([[text, 1]], "csv")))
    assert number == "1"
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def test_csv_tells_a_spreadsheet_that_it_is_utf8_unless_it_is_ascii():
    assert exported([["a − b", 1]], "csv").startswith("\ufeffarm,")
    assert exported([["a", 1]], "csv").startswith("arm,")


def test_a_large_cost_is_written_out():
    assert [Column("cost", ".4g").text(cost) for cost in (13_512.4, 12.3456)] == ["13512", "12.35"]


def test_latex_is_escaped():
    lines = exported([[r"[a_b] & 5% \input{x}", Estimate(-0.5, [-0.75, -0.001])]], "tex").splitlines()
    assert lines[0] == r"% Title\n\input{x}"
    assert lines[6] == r"{[}a\_b] \& 5\% \textbackslash{}input\{x\} & $-$0.50 ($-$0.75 to +0.00) \\"


def test_any_label_gives_a_well_formed_figure_and_the_same_one_each_time():
    bars = [Bar(label, Estimate(0.5, [0.4, 0.6])) for label in (r"$\nope$", "--><script>\x00", "網" * 500)]
    figure = Figure("f", "", intervals({"": bars}, "rate"))
    files = figure_files(figure)
    assert not [node for node in ElementTree.fromstring(files["svg"]).iter() if "script" in node.tag]
    assert files["pdf"].startswith(b"%PDF")
    assert figure_files(figure) == files
