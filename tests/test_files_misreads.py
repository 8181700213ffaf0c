"""Files that could pass for something else, and so must be read right or refused."""

import itertools

import numpy as np
import pytest

import torchperc as tp
from tests.files import writer
from torchperc.files.classes import codes
from torchperc.files.streaming import read_or_spool


@pytest.fixture
def write(tmp_path):
    names, save = (f"{number}.csv" for number in itertools.count()), writer(tmp_path)
    return lambda *lines: save("\n".join(lines) + "\n", next(names))


def model_of(path, **options):
    """A model whose weights are the difference between the two classes' means."""
    data = tp.read_examples(path, **options)
    low, high = (np.asarray(data.x[data.t == label].mean(0)).ravel() for label in (0, 1))
    weight = high - low
    return tp.TableModel(data.schema, weight[None], np.array([-weight @ (high + low) / 2]))


ROWS = [f"{i},{i % 7 + 0.5},{i * i % 11},{i % 2}" for i in range(60)]


@pytest.mark.parametrize("header", [[], ["text"]])
def test_a_model_of_one_text_reads_whole_lines(write, header):
    rows = [f"win a prize {i}\tspam\nsee you at home {i}\tham" for i in range(20)]
    model = model_of(write(*["text\tlabel"] * len(header), *rows))
    messages = write(*header, "hi, win a prize", "ok, see you at home", "a prize, you win")
    assert model.predict(messages) == ["spam", "ham", "spam"]


@pytest.mark.parametrize(
    "lines",
    [
        ["country,home,spam", *["us,uk,spam", "uk,us,ham"] * 10],
        ["text,spam", *(f"win a prize {i},spam\nsee you {i},ham" for i in range(10))],
    ],
)
def test_a_header_that_repeats_a_label_is_asked_about(write, lines):
    with pytest.raises(ValueError, match="--header or --no-header"):
        tp.read_examples(write(*lines))
    assert len(tp.read_examples(write(*lines), "spam", header=True).t) == 20


def test_an_extra_column_does_not_shift_the_others(write):
    model = model_of(write("1.5,2.5,a", "3.5,0.5,b"))
    assert model.predict(write("1.5,2.5,b", "3.5,0.5,?")) == ["a", "b"]
    with pytest.raises(ValueError, match="had its label"):
        model.predict(write("101,1.5,2.5", "102,3.5,0.5"))


def test_a_first_row_of_unseen_categories_is_kept(write):
    model = model_of(write(*["red,s,a", "blue,m,b"] * 5))
    assert len(model.predict(write("green,xl", "red,s"))) == 2


def test_points_that_may_separate_thousands(write):
    path = write("a;label", "1.552;yes", "872;no", "1.018;yes")
    with pytest.raises(ValueError, match="--decimal-point"):
        tp.read_examples(path)
    assert tp.read_examples(path, decimal_comma=False).x[0, 0] == 1.552


def test_a_model_remembers_decimal_commas(write, tmp_path):
    path = write("a;label", "1,5;no", "2000,5;yes")
    tp.save(model_of(path, decimal_comma=True), tmp_path / "model")
    model, points = tp.load(tmp_path / "model"), write("a;label", "1.200;?")
    assert (model.predict(path), model.predict(points, decimal_comma=False)) == (
        ["no", "yes"],
        ["no"],
    )
    with pytest.raises(ValueError, match="--decimal-point"):
        model.predict(points)


@pytest.mark.parametrize("name", ["", "Gesamt", "Total (60)"])
@pytest.mark.parametrize("below", [[], ["Source: a survey,,,"]])
def test_a_totals_row_in_any_language(write, name, below):
    sums = np.loadtxt(ROWS, delimiter=",").sum(0)
    with pytest.raises(ValueError, match="line 62"):
        tp.read_examples(write("id,a,b,label", *ROWS, f"{name},{sums[1]},{sums[2]},1", *below))


def test_a_subtotal_among_the_rows(write):
    with pytest.raises(ValueError, match="line 32 is a 'Subtotal' row"):
        tp.read_examples(write("id,a,b,label", *ROWS[:30], "Subtotal,9,9,1", *ROWS[30:]))


@pytest.mark.parametrize("form", ["USD {}.76", "R$ {}.76", "{} years", "<{}.5"])
def test_numbers_with_units_are_not_words(write, form):
    with pytest.raises(ValueError, match="line 2, column 1"):
        tp.read_examples(write("a,label", *(f"{form.format(i)},{i % 2}" for i in range(60))))


@pytest.mark.parametrize("title", [",Sales report,", "Report,,Page 1"])
@pytest.mark.parametrize("rows", [["red,s,x", "blue,m,z"], ["1,2,x", "3,4,z"]])
def test_a_title_in_any_column(write, title, rows):
    with pytest.raises(ValueError, match="--skip 1"):
        tp.read_examples(write(title, "a,b,label", *rows * 5))


@pytest.mark.parametrize("typo", ["mine.", "ｍｉｎｅ"])
def test_a_mistyped_label_is_not_a_new_class(write, typo):
    with pytest.raises(ValueError, match=r"(?s)line 12.*means 'mine'"):
        tp.read_examples(write("a,label", *["1,mine", "2,rock"] * 5, f"3,{typo}"))


def test_a_libsvm_label_may_hold_a_hash(write):
    data = tp.read_examples(write("C 1:1 # a note", "C# 2:1", "C 1:2", "go 1:3"))
    assert (data.classes, data.x[1, 1]) == (["C", "C#", "go"], 1)


def test_saving_spares_other_files_and_keeps_permissions(write, tmp_path):
    table, path = write("a,label", "1,x"), tmp_path / "model"
    with pytest.raises(ValueError, match="is not a model"):
        tp.save(tp.Perceptron(2), table)
    assert table.read_text() == "a,label\n1,x\n"
    tp.save(tp.Perceptron(2), path)
    path.chmod(0o600)
    tp.save(tp.Perceptron(3), path)
    assert (path.stat().st_mode & 0o777, tp.load(path).in_features) == (0o600, 3)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("blank", ["\t", "\xa0", "\u3000"])
def test_a_row_of_other_blanks_is_an_empty_row(write, blank, on_disk):
    path = write("a,colour,label", *["1,red,x", "2,blue,z"] * 5, f",{blank},")
    data = read_or_spool(path, stream=on_disk)
    assert (data.rows, data.notes) == (10, ["Skipped 1 empty row."])


@pytest.mark.parametrize("encoding", ["UTF8", "utf_8", "utf-8-sig"])
def test_any_name_of_utf8_drops_the_mark(write, encoding):
    data = tp.read_examples(write("\ufeffid,a,b,label", *ROWS), encoding=encoding)
    assert data.schema.features.numbers == ["a", "b"]


def test_a_no_break_space_is_a_space(write):
    data = tp.read_examples(write("a,label", *["dark red,x", "dark\xa0red,x", "blue,z"] * 5))
    assert data.schema.features.categories == {"a": ["blue", "dark red"]}
    assert codes(np.array(["a b"], object), ["a b", "a\xa0b"]).tolist() == [0]


def test_a_very_long_line_is_not_blamed_on_quotes(write):
    with pytest.raises(ValueError, match="line 4 is past the limit of 8 MiB"):
        tp.read_examples(write("a,label", "1,x", "2,z", "9" * (2**23 + 1) + ",z"))
