"""The table reader gives the right values, or says where and why it cannot."""

import gzip
import json
import re
import subprocess
import sys

import numpy as np
import pytest

from torchperc.files.examples import read_examples, read_like

HEADER = "a,b,kind\n"
ROWS = "1.5,2,rock\n-3,4e2,mine\n5,0.1,rock\n"
X, T = [[1.5, 2], [-3, 400], [5, 0.1]], [1, 0, 1]


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def refused(message):
    """Expect an error of one or two lines that holds the message."""
    return pytest.raises(ValueError, match=rf"^(?=[^\n]*\n?[^\n]*$)[\s\S]*{re.escape(message)}")


FORMS = {
    "clean": lambda s: s,
    "bom": lambda s: "\ufeff" + s,
    "crlf": lambda s: s.replace("\n", "\r\n"),
    "cr": lambda s: s.replace("\n", "\r"),
    "mixed line ends": lambda s: s.replace("\n", "\r\n", 1),
    "no final newline": str.strip,
    "empty rows": lambda s: "\n" + s.replace("\n", '\n,,\n \n,,,,\n"",""\n'),
    "trailing separator": lambda s: s.replace("\n", ",\n"),
    "one trailing separator": lambda s: s.replace("\n", ",\n", 1),
    "spaces": lambda s: s.replace(",", " ,  "),
    "semicolons": lambda s: s.replace(",", ";"),
    "tabs": lambda s: s.replace(",", "\t"),
    "bars": lambda s: s.replace(",", "|"),
    "quoted": lambda s: re.sub(r"[^,\n]+", r'"\g<0>"', s),
    "spaces before quotes": lambda s: re.sub(r"[^,\n]+", r'"\g<0>"', s).replace(",", ",  "),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("header", [HEADER, ""], ids=["header", "bare"])
def test_ordinary_forms_read_as_the_clean_file(write, header, form):
    data = read_examples(write(FORMS[form](header + ROWS)))
    assert (data.x.tolist(), data.t.tolist(), data.classes) == (X, T, ["mine", "rock"])
    assert data.x.dtype == np.float64
    assert data.x.flags.c_contiguous
    assert data.label == ("kind" if header else "column 3")
    assert data.features == (["a", "b"] if header else ["column 1", "column 2"])


def test_gzip(write):
    packed = gzip.compress(ROWS.encode())
    assert read_examples(write(packed, "data.csv.gz")).x.tolist() == X
    with refused("cannot be read"):
        read_examples(write(packed[:-10], "cut.csv.gz"))


@pytest.mark.parametrize("name", ["d[a]ta.csv", "*.csv", "dat?.csv", "k=1/it's.csv"])
def test_a_path_is_literal(write, name):
    write("7,7,rock\n8,8,mine\n")
    assert read_examples(write(ROWS, name)).x.tolist() == X


def test_missing_file(tmp_path):
    with refused("absent.csv: cannot be read: No such file"):
        read_examples(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("header", "features"),
    [
        ('"a""); DROP TABLE rows; --","b, \'c\'",kind', ['a"); DROP TABLE rows; --', "b, 'c'"]),
        ('"two\nlines",#,kind', ["two lines", "#"]),
        ("# a,b,kind", ["a", "b"]),
        ("0,1,label", ["0", "1"]),
        ("2nd,3rd,label", ["2nd", "3rd"]),
        ("Na,Mg,kind", ["Na", "Mg"]),
        ("a,A,kind", ["a", "A"]),
    ],
)
def test_names_are_plain_text(write, header, features):
    data = read_examples(write(f"{header}\n{ROWS}"))
    assert (data.features, data.x.tolist()) == (features, X)


def test_numeric_headers(write):
    data = read_examples(write("0,1,2,3\n5,6,7,0\n8,9,9,1\n5,1,2,1\n"), "3")
    assert data.t.tolist() == [0, 1, 1]
    assert data.notes == ["Read line 1 as a header, though it holds numbers."]
    path = write("400,410,kind\n" + ROWS)
    with refused("If this line is a header"):
        read_examples(path)
    assert read_examples(path, "kind").x.tolist() == X


@pytest.mark.parametrize(
    ("labels", "classes", "t"),
    [
        (["10", "9", "10.0"], [9, 10], [1, 0, 1]),
        (["+1", "-1", "1"], [-1, 1], [1, 0, 1]),
        (["0.5", "0", "-0.0"], [0, 0.5], [1, 0, 0]),
        (["Yes", "no", " YES "], ["no", "Yes"], [1, 0, 1]),
        (["true", "false", "true"], ["false", "true"], [1, 0, 1]),
        (["y", "n", "y"], ["n", "y"], [1, 0, 1]),
        (["+", "-", "-"], ["+", "-"], [0, 1, 1]),
        (["1", "other", "1.0"], ["1", "other"], [0, 1, 0]),
        (["café", "#tea", "cafe\u0301"], ["#tea", "café"], [1, 0, 1]),
    ],
)
def test_label_values(write, labels, classes, t):
    data = read_examples(write("".join(f"{i},{label}\n" for i, label in enumerate(labels))))
    assert (json.dumps(data.classes), data.t.tolist()) == (json.dumps(classes), t)


@pytest.mark.parametrize(
    ("header", "option", "label"),
    [
        ("TARGET,b,c", None, "TARGET"),
        ("a,y,class", None, "class"),
        ("a,b,c", "A", "a"),
        ("a,b,c", "3", "c"),
        ("", None, "column 3"),
        ("", "1", "column 1"),
    ],
)
def test_choice_of_label(write, header, option, label):
    assert read_examples(write(f"{header}\n0,5,1\n1,6,0\n1,7,0\n"), option).label == label


@pytest.mark.parametrize("option", ["0", "4", "d"])
def test_unknown_label_column(write, option):
    with refused("a number from 1 to 3 or a name: a, b, kind"):
        read_examples(write(HEADER + ROWS), option)


@pytest.mark.parametrize("name", ["ID", '""', "Unnamed: 0"])
@pytest.mark.parametrize("ids", ["123", "pqr"])
def test_identifiers_and_empty_rows_are_left_out_with_a_note(write, name, ids):
    rows = "".join(f"{i},{row}\n" for i, row in zip(ids, ROWS.split(), strict=True))
    data = read_examples(write(f"{name},{HEADER}\n{rows},,,\n"))
    assert data.x.tolist() == X
    assert "row identifier" in data.notes[0]
    assert data.notes[1:] == ["Skipped 2 empty rows."]


def test_an_unnamed_measurement_is_kept(write):
    assert read_examples(write(",b,kind\n" + ROWS)).x.tolist() == X


@pytest.mark.parametrize("cell", ["", "?", "word", "NaN", "inf", "1e999", "#7", "2024_01", "+-1"])
def test_a_cell_that_is_no_number(write, cell):
    with refused("line 6, column 2 ('b')"):
        read_examples(write(f"{HEADER}{ROWS}\n1,{cell},rock\n"))
    with refused("line 1, column 1"):
        read_examples(write(f"{cell},2,rock\n{ROWS}"))
    with refused("line 1, column 1"):
        read_examples(write(f"{cell},{cell},rock\n{ROWS}"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        (HEADER, "a header but no rows"),
        ("1 2 a\n3 4 b\n", "has one column"),
        ("id,y\n1,0\n2,1\n", "no feature columns"),
        (ROWS.encode("utf-16"), "not UTF-8"),
        ("Report\n" + HEADER + ROWS, "line 1 ends at column 1"),
        ("Report,,\n" + HEADER + ROWS, "line 1 ends at column 1"),
        (ROWS + "# note\n", "line 4 ends at column 1"),
        (ROWS + "1,rock\n", "line 4 ends at column 2"),
        ('"a\nb",c,d\n' + ROWS + "1,2,3,rock\n", "line 6 ends at column 4"),
        (ROWS + "3.5,402.1,\n", "line 4 ends at column 2"),
        (ROWS + "3.5,402.1,Total\n", "'Total' (line 4)"),
        ("id,a,y\n1,2,0\n2,3,1\nTotal,5,1\n", "line 4 is a 'Total' row"),
        (HEADER + ROWS + HEADER + ROWS, "'kind' (line 5)"),
        ("1,5;2,5;rock\n3;4;mine\n", "decimal comma"),
        (ROWS + '1,2,"rock\n' + ROWS, "line 4 opens a quote"),
        ("\n" + ROWS + '1,"2"3,rock\n', "line 5 has a misplaced quote"),
        ("a,a,kind\n" + ROWS, "names 2 columns 'a'"),
        ("1,2,rock\n3,4,?\n", "line 2, column 3: '?' is no label"),
        ("y,a\n1,5\n,6\n", "line 3, column 1 ('y'): '' is no label"),
        ("1,rock\n2,rock\n", "needs 2 values and has 1"),
        ("a,b,c\n1,0,7\n2,1,8\n3,1,9\n", "two-valued column: 'b'."),
        ("id,a,b,c\n1,0,5,1\n2,1,6,0\n3,1,7,0\n", "could be the label: 'a', 'c'"),
    ],
)
def test_refusals(write, content, message):
    with refused(message):
        read_examples(write(content))


def test_a_late_stray_word_is_found(write):
    with refused("line 30001, column 2"):
        read_examples(write(ROWS * 10_000 + "1,x,rock\n"))


def test_numbers_are_exact_and_in_order(write):
    x = np.random.default_rng(0).normal(size=(5000, 3))
    text = "".join(f"{a},{b},{c},{i % 2}\n" for i, (a, b, c) in enumerate(x.tolist()))
    assert np.array_equal(read_examples(write(text)).x, x)


@pytest.mark.parametrize(
    ("header", "test"),
    [
        (HEADER, "Kind,note,b,id,a\nROCK,fine,8,1,7\n"),
        (HEADER, "7,8,rock\n"),
        ("", "7,8,rock\n"),
        ("", "id,p,q,r\n1,7,8,rock\n"),
    ],
)
def test_a_test_file_follows_the_training_file(write, header, test):
    training = read_examples(write(header + ROWS))
    data = read_like(write(test, "test.csv"), training)
    assert (data.x.tolist(), data.t.tolist()) == ([[7, 8]], [1])
    assert (data.classes, data.features) == (training.classes, training.features)


def test_positions_count_the_identifier_and_y_may_be_a_class(write):
    training = read_examples(write("id,y,a\n1,y,5\n2,n,6\n3,y,7\n"))
    data = read_like(write("4,y,8\n5,n,9\n", "test.csv"), training)
    assert (data.x.tolist(), data.t.tolist()) == ([[8], [9]], [1, 0])


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("a,kind\n1,rock\n", "lacks 'A'"),
        ("a,A\n1,2\n", "lacks 'kind'"),
        ("1,rock\n", "has 2 columns, and the training file has 3"),
        ("1,2,rock\n1,2,sand\n", "line 2, column 3: unknown label 'sand'"),
        ("1,2,sand\n1,2,rock\n", "line 1, column 3: unknown label 'sand'"),
    ],
)
def test_a_test_file_that_does_not_fit(write, test, message):
    training = read_examples(write("a,A,kind\n" + ROWS))
    with refused(message):
        read_like(write(test, "test.csv"), training)


def test_reading_imports_nothing_heavy(write):
    script = (
        "import pathlib, sys; from torchperc.files.examples import read_examples;"
        "read_examples(pathlib.Path(sys.argv[1]));"
        "assert not {'torch', 'pandas', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write(ROWS)], check=True)
