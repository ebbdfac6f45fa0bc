import csv
import io
import os
import pickle
from random import Random

import numpy as np
import pandas as pd
import pytest

from detmap import InputError
from detmap.io.table import delimited, open_table
from detmap.io.table.rows import SEPARATORS, split_rows

CLEAN = "id,label,score\n01,NA,0.5\n1,次品,0.25\n#2,NA,-1e-3\n"
ROWS = [("01", "NA", 0.5), ("1", "次品", 0.25), ("#2", "NA", -0.001)]


def rows_of(source, **options):
    columns = open_table(source, **options).read(["id", "label"], ["score"])
    cells = columns.coded["id"].tolist(), columns.coded["label"].tolist(), columns.numbers["score"].tolist()
    return list(zip(*cells, strict=True))


@pytest.fixture(params=[0, delimited.SMALL_FILE_BYTES], ids=["in bulk", "by row"])
def saved(tmp_path, monkeypatch, request):
    monkeypatch.setattr(delimited, "SMALL_FILE_BYTES", request.param)

    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("0.5", '"0,5"').replace("0.25", '"0,25"'),
        CLEAN.replace(",NA", ', "NA"'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("0.5\n", "0.5\nid,label,score\n"),
        CLEAN.replace("0.5\n", '0.5\n\ufeff"ID",Label,score\n'),
        CLEAN.replace("id,label,score", " ID , Label ,SCORE"),
        "Results, May\n\n" + CLEAN,
        "Results,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_rows(saved, content):
    assert rows_of(saved(content)) == ROWS


def test_expected_names_find_the_header_below_a_title_as_wide_as_the_table(saved):
    assert rows_of(saved("Results, run 3, May\n" + CLEAN), expected=["score"]) == ROWS


def test_an_undeclared_encoding_must_be_named(saved):
    path = saved(CLEAN.encode("gbk"))
    assert rows_of(path, encoding="gbk") == ROWS
    with pytest.raises(InputError, match="`encoding`"):
        rows_of(path)


def test_frames_and_parquet_give_the_same_rows(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["id", "label", "score"])
    frame.astype({"label": "category"}).to_parquet(tmp_path / "table.parquet", row_group_size=2)
    for source in (frame, frame.set_index("id"), frame.to_dict("list"), tmp_path / "table.parquet"):
        assert rows_of(source) == ROWS


@pytest.mark.parametrize("missing", [{"label": ["a", None]}, {"label": [1, np.nan]}, {"score": [1, None]}])
def test_a_missing_value_in_a_frame_or_parquet_names_its_row(tmp_path, missing):
    frame = pd.DataFrame({"id": [1, 2], "label": ["a", "b"], "score": [0.1, 0.2]} | missing)
    frame.to_parquet(tmp_path / "table.parquet")
    for source in (frame, frame.convert_dtypes(), tmp_path / "table.parquet"):
        with pytest.raises(InputError, match=r"row 2: .* is empty"):
            rows_of(source)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/fd")
def test_a_pipe_is_read_once():
    reading, writing = os.pipe()
    os.write(writing, CLEAN.encode())
    os.close(writing)
    assert rows_of(f"/dev/fd/{reading}") == ROWS
    os.close(reading)


def test_a_repeated_header_is_no_row_of_text(saved):
    part = "y,p\ncat,dog\n".encode("utf-8-sig")
    assert open_table(saved(part + part)).read(["y", "p"]).coded["y"].tolist() == ["cat", "cat"]


@pytest.mark.parametrize("ending", ["", ",,\n"])
def test_a_quote_inside_a_cell_is_read_alike_in_tidy_and_untidy_files(saved, ending):
    assert rows_of(saved(f'id,label,score\n1,"Hi" he said,2\n{ending}')) == [("1", "Hi he said", 2)]


def test_a_path_is_no_pattern(saved):
    saved(CLEAN.replace("0.5", "9"), "a1.csv")
    assert rows_of(saved(CLEAN, "a[1].csv")) == ROWS


def test_columns_may_have_gaps_and_can_be_pickled(saved):
    columns = open_table(saved("name,width\na.jpg,640\nb.jpg,\n")).read(["name"], ["width"], may_be_empty=["width"])
    assert pickle.loads(pickle.dumps(columns)).coded["name"].tolist() == ["a.jpg", "b.jpg"]
    np.testing.assert_array_equal(columns.numbers["width"], [640, np.nan])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,score\n1,2\n", "no column 'label'. Its columns: 'id', 'score'"),
        ("id,label,score,score\n1,a,2,3\n", "2 columns called 'score'"),
        ("Title\n\n" + CLEAN + "\n4,,0.1\n", "line 8: 'label' is empty"),
        (CLEAN + "4,a,nan\n", "line 5: 'score' is empty or NaN"),
        (CLEAN + "4,a,inf\n", "line 5: 'score' is inf"),
        (CLEAN + "4,a\n", "line 5: 'score' is empty"),
        (CLEAN + "4,a,high\n", "line 5: 'score' is 'high'"),
        (CLEAN + "4,a,0,5\n", "line 5: 4 cells under a header of 3"),
        (CLEAN + '4,a,"0,5"\n', "line 5: .*\n.*one decimal mark"),
        (CLEAN + '4,"a,0.5\n5,b,0.1\n', "line 5: a quoted cell"),
        ('id,label,score\n1,a,"1,250"\n2,b,900\n', "decimals or thousands"),
        ("id;label;score\n1;a;1,250\n2;b;900\n", "decimals or thousands"),
        ("id;label;score\n1;a;1.250\n2;b;900\n", "decimals or thousands"),
        ('id\tlabel\tscore\n"great\ta\t1\nok\tb\t2\nawful"\tc\t3\n', "line 2: a quoted cell runs on to line 4"),
        (CLEAN + "label,id,score\n", "line 5: the header comes again in another order"),
        (b"PK\x03\x04...", "workbook"),
        pytest.param("," * 100_000, "limit of 100,000 columns", id="too wide"),
        (b"PAR1...", "cannot be read as Parquet"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        rows_of(saved(content))


@pytest.mark.parametrize("seed", range(8))
def test_rows_and_their_lines_survive_any_cut_into_windows(saved, monkeypatch, seed):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    random = np.random.default_rng(seed)
    words = random.choice(["a", "b,c", 'say "x"', "two\nlines", "次品"], 300, p=[0.8, 0.08, 0.04, 0.04, 0.04])
    rows = [(str(row), str(word), random.normal()) for row, word in enumerate(words)]
    text, lines = io.StringIO(), []
    writer = csv.writer(text, quoting=seed % 2)
    writer.writerow(["id", "label", "score"])
    for row in rows:
        text.write("\r\n" * (random.random() < 0.03))
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    path = saved(text.getvalue())
    assert rows_of(path) == rows
    assert open_table(path).read(["id"]).origin.row_number.tolist() == lines


@pytest.mark.fuzz
@pytest.mark.parametrize("separator", SEPARATORS)
def test_a_quote_that_opens_no_cell_does_not_move_a_cut_into_a_quoted_one(saved, monkeypatch, separator):
    random = Random(1)
    cells = ["a", '5" nail', '6""', 'a;,|"b', '"x"', '"x\n7,y,1\n\nz"', ' "two\n\nlines"', '"say ""x""\n\n,"']
    cells = [cell for cell in cells if cell.lstrip()[0] == '"' or separator not in cell]
    for _ in range(40):
        monkeypatch.setattr(delimited, "BLOCK_BYTES", random.randrange(20, 200))
        rows = [[str(row), random.choice(cells).replace("y,", "y" + separator), "0.5"] for row in range(40)]
        text = "".join(separator.join(row) + "\n" for row in [["id", "label", "score"], *rows])
        _, *expected = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        assert rows_of(saved(text), expected=["score"]) == [(key, label, 0.5) for key, label, _ in expected], text


def test_an_untidy_file_is_read_in_bulk_and_its_rows_keep_their_lines(saved, monkeypatch):
    table = open_table(saved(CLEAN + ",,\n \n\ufeff" + CLEAN + ",,\r\n7,a,1,,\n8"))
    if not delimited.SMALL_FILE_BYTES:
        monkeypatch.delattr(delimited.DelimitedTable, "_parse_by_row")
    assert table.read(["id"], ["score"], ["score"]).origin.row_number.tolist() == [2, 3, 4, 8, 9, 10, 12, 13]


def test_a_line_feed_stays_in_its_cell_where_rows_end_in_carriage_returns(saved):
    path = saved('id;label;score\r\ra;"one\ntwo";0.5\rb;"three\n\nfour";0.5\rc; "five";1\r')
    assert rows_of(path) == [("a", "one\ntwo", 0.5), ("b", "three\n\nfour", 0.5), ("c", "five", 1)]


@pytest.mark.parametrize("separator", SEPARATORS)
def test_rows_are_split_as_the_csv_module_splits_them(separator):
    random = Random(0)
    pieces = [separator, separator, '"', '"', '""', " ", "\n", "\r\n", "\r", "a", "次", "\ufeff", "\\"]
    for _ in range(500):
        text = "".join(random.choices(pieces, k=random.randrange(25))) + "z"
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        expected = [(cells or [""], reader.line_num) for cells in reader]
        assert [(row.cells, row.stop) for row in split_rows(text, separator)] == expected, text


def test_a_long_cell_is_read_without_changing_the_limit_of_the_csv_module(saved):
    limit = csv.field_size_limit()
    label = "a, " * limit + "a"
    assert rows_of(saved(f'id,label,score\n1, "{label}",2\n,,\n')) == [("1", label, 2)]
    assert csv.field_size_limit() == limit


def test_a_numpy_file_is_not_taken_for_text_in_another_encoding(tmp_path):
    np.save(tmp_path / "scores.npy", np.ones((3, 2)))
    with pytest.raises(InputError, match="is a NumPy array"):
        open_table(tmp_path / "scores.npy")
