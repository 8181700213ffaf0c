"""The table reader gives the right values, or says where and why it cannot."""

import gzip
import json
import re
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from tests.files import refused, writer
from torchperc.files import database
from torchperc.files.examples import read_examples

HEADER = "a,b,kind\n"
ROWS = "1.5,2,rock\n-3,4e2,mine\n5,0.1,rock\n"
X, T = [[1.5, 2], [-3, 400], [5, 0.1]], [1, 0, 1]


@pytest.fixture
def write(tmp_path):
    return writer(tmp_path)


def columns(data):
    return data.schema.features.numbers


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
    "trailing blank lines": lambda s: s + "\n\n",
    "bare separators": lambda s: s + ",,\n",
    "blanks": lambda s: s.replace(",", "   "),
    "doubled tab": lambda s: s.replace(",", "\t").replace("\t4e2", "\t\t4e2"),
    "bom and quotes": lambda s: "\ufeff" + re.sub(r"[^,\n]+", r'"\g<0>"', s),
    "spaces after quotes": lambda s: re.sub(r"[^,\n]+", r'"\g<0>" ', s),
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
    assert columns(data) == (["a", "b"] if header else ["column 1", "column 2"])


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
    assert (columns(data), data.x.tolist()) == (features, X)


def test_numeric_headers(write):
    data = read_examples(write("0,1,2,3\n5,6,7,0\n8,9,9,1\n5,1,2,1\n"), "3")
    assert data.t.tolist() == [0, 1, 1]
    assert data.notes == ["Read line 1 as a header, though it is not all words."]
    path = write("400,410,kind\n" + ROWS)
    with refused("Pass --header or --no-header"):
        read_examples(path)
    assert read_examples(path, "kind").x.tolist() == X
    assert read_examples(path, header=True).x.tolist() == X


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
    with refused("a number from 1 to 3 or a name: 'a', 'b', 'kind'"):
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


@pytest.mark.parametrize(
    "cell", ["word", "inf", "−3", "(3)", "3 kg", "$3", "1e999", "#7", "2024_01", "+-1"]
)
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
        ("a\nb\nc\n", "no feature columns"),
        ("1,rock\n1,mine\n", "no feature columns that vary"),
        ("id,y\n1,0\n2,1\n", "no feature columns"),
        (ROWS.encode("utf-16"), "not UTF-8"),
        ("Report\n" + HEADER + ROWS, "line 1 ends at column 1"),
        ("Report,,\n" + HEADER + ROWS, "line 1 looks like a title"),
        ("Report,\ntext,kind\nab,x\ncd,z\n", "line 1 looks like a title"),
        (ROWS + "# note\n", "line 4 ends at column 1"),
        (ROWS + "1,rock\n", "line 4 ends at column 2"),
        ('"a\nb",c,d\n' + ROWS + "1,2,3,rock\n", "line 6 ends at column 4"),
        (ROWS + "3.5,402.1,\n", "line 4, column 3: '' is no label"),
        (ROWS + "3.5,402.1,Total\n", "line 4 is a 'Total' row"),
        ("id,a,y\n1,2,0\n2,3,1\nTotal,5,1\n", "line 4 is a 'Total' row"),
        (HEADER + ROWS + HEADER + ROWS, "line 5 repeats the header"),
        ("a,y\n" + "p,u\nq,v\n" * 2 + "a,y\n", "line 6 repeats the header"),
        ("a,y\n" + "p,u\nq,v\n" * 600 + "a,y\n", "line 1202, column 2 ('y'): 'y' repeats"),
        ("1,0\n2,1\n" * 3 + "3,oops\n", "line 7, column 2: 'oops' is a word among numeric"),
        ('1,2,"rock\n3,4,mine"\n' + ROWS, "line 1 opens a quote that takes in the next lines"),
        ("a,y\n5.5 metres,0\n6.5 metres,1\n", "line 2, column 1"),
        ("1,5;2,5;rock\n3;4;mine\n", "decimal comma"),
        (ROWS + '1,2,"rock\n' + ROWS, "line 4 has a misplaced or unclosed quote"),
        ("\n" + ROWS + '1,"2"3,rock\n', "line 5 has a misplaced"),
        ("a,a,kind\n" + ROWS, "names 2 columns 'a'"),
        (ROWS + "3,4,?\n", "line 4, column 3: '?' is no label"),
        ("y,a\n1,5\n,6\n0,7\n", "line 3, column 1 ('y'): '' is no label"),
        ("1,rock\n2,rock\n", "needs at least 2 values and has 1"),
        ("a,b,c\n1,0,7\n2,1,8\n3,1,9\n", "likely columns: 'b'."),
        ("a,b,y\n" + "".join(f"{i},{i % 2},{i / 7}\n" for i in range(40)), "looks continuous"),
        ("id,a,b,c\n1,0,5,1\n2,1,6,0\n3,1,7,0\n", "could be the label: 'a', 'c'"),
    ],
    ids=lambda text: text[:30],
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
    data = read_examples(write(test, "test.csv"), like=training)
    assert (data.x.tolist(), data.t.tolist()) == ([[7, 8]], [1])
    assert (data.classes, columns(data)) == (training.classes, columns(training))


def test_positions_count_the_identifier_and_y_may_be_a_class(write):
    training = read_examples(write("id,y,a\n1,y,5\n2,n,6\n3,y,7\n"))
    data = read_examples(write("4,y,8\n5,n,9\n", "test.csv"), like=training)
    assert (data.x.tolist(), data.t.tolist()) == ([[8], [9]], [1, 0])


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("a,kind\n1,rock\n", "lacks 'A'"),
        ("a,A\n1,2\n", "lacks 'kind'"),
        ("1,2,3,rock\n", "has 4 columns, and the training file has 3"),
        ("1,2,rock\n1,2,sand\n", "line 2, column 3: 'sand' is an unknown label"),
        ("1,2,sand\n1,2,rock\n", "line 1, column 3: 'sand' is an unknown label"),
    ],
)
def test_a_test_file_that_does_not_fit(write, test, message):
    training = read_examples(write("a,A,kind\n" + ROWS))
    with refused(message):
        read_examples(write(test, "test.csv"), like=training)


def test_reading_imports_nothing_heavy(write):
    script = (
        "import pathlib, sys; from torchperc.files.examples import read_examples;"
        "read_examples(pathlib.Path(sys.argv[1]));"
        "assert not {'torch', 'pandas', 'pyarrow', 'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write(ROWS)], check=True)


@pytest.mark.parametrize(
    ("content", "dialect"),
    [
        ((HEADER + ROWS).encode("utf-16"), {"encoding": "utf-16"}),
        (("é,b,kind\n" + ROWS).encode("cp1252"), {"encoding": "cp1252"}),
        ("Report\nof 2024, final\n" + HEADER + ROWS, {"skip": 2}),
        (ROWS.replace(",", ";").replace(".", ","), {"decimal_comma": True}),
        (ROWS.replace(",", ":"), {"separator": ":"}),
        (ROWS.replace("mine", '"mine'), {"quotes": False}),
    ],
)
def test_an_option_settles_what_is_refused(write, content, dialect):
    with refused(""):
        read_examples(write(content))
    data = read_examples(write(content), **dialect)
    assert (data.x.tolist(), data.t.tolist()) == (X, T)


def test_a_point_is_refused_among_decimal_commas(write):
    with refused("line 2, column 1: '1.234'"):
        read_examples(write("1,5;rock\n1.234;mine\n"), decimal_comma=True)


@pytest.mark.parametrize("form", FORMS)
def test_forms_that_begin_after_the_sample(write, form):
    if form in ("semicolons", "tabs", "bars", "blanks", "doubled tab", "bom", "bom and quotes"):
        with refused("line 1201"):
            read_examples(write(ROWS * 400 + FORMS[form](ROWS)))
    else:
        data = read_examples(write(ROWS * 400 + FORMS[form](ROWS)))
        assert (data.x.tolist(), data.t.tolist()) == (X * 401, T * 401)


@pytest.mark.parametrize("before", [0, 600])
@pytest.mark.parametrize("closed", ['there"', 'there" she said', "there"])
def test_stray_quotes_between_tabs_lose_no_row(write, before, closed):
    rows = "ham\tgood day\nspam\twin now\n" * before + f'ham\t"hi\nspam\t{closed}\nham\tok\n'
    data = read_examples(write(rows), 1)
    assert len(data.t) == 2 * before + 3
    assert "Read quotes as text" in data.notes[-1]


def test_a_few_rows_without_a_label_are_counted(write):
    data = read_examples(write(ROWS * 4 + "7,7,NA\n" + ROWS))
    assert data.x.tolist() == X * 5
    assert data.notes == ["Left out 1 row without a label, from line 13 on."]


def test_a_sorted_first_column_is_still_a_likely_label(write):
    rows = "".join(f"{'ep'[i // 1200]},{i},{'uv'[i % 2]}\n" for i in range(1300))
    with refused("could be the label: 'edible', 'habitat'"):
        read_examples(write("edible,size,habitat\n" + rows))


def test_an_address_is_only_a_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scheme:/folder").mkdir(parents=True)
    (tmp_path / "scheme:/folder/data.csv").write_text(ROWS)
    assert read_examples("scheme://folder/data.csv").x.tolist() == X


def test_a_wide_table_with_gaps_is_converted_by_one_expression(write, monkeypatch):
    tables = Mock(wraps=database.Table)
    monkeypatch.setattr(database, "Table", tables)
    data = read_examples(
        write("".join(f"{cell}," * 100 + f"{t}\n" for cell, t in ["1a", "?a", "3b", "2b"]))
    )
    assert data.x.tolist() == [[value] * 100 for value in (1, 2, 3, 2)]
    tables.assert_called_once()


def test_a_nul_byte_far_down_is_refused(tmp_path):
    (path := tmp_path / "late.csv").write_text("x,class\n" + "1,a\n2,b\n" * 2000 + "3,b\0\n")
    with pytest.raises(ValueError, match="encoding"):
        read_examples(path)
