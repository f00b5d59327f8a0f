import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import sparse

import kernelmethods as km

TABLE = pd.DataFrame({
    "width": np.arange(12) * 1.25 + 0.1, "count": np.arange(12) ** 2 % 7,
    "site": ["None", "NA", "far, west"] * 4, "fat": np.arange(12) % 3,
})  # fmt: skip
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def from_content(content, target="fat", name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return km.read_table(tmp_path / name, target, **options)

    return from_content


def assert_clean(X, y):
    assert_frame_equal(X.reset_index(drop=True).rename(columns=str.lower), TABLE.iloc[:, :3])
    assert_series_equal(y.reset_index(drop=True), TABLE.fat, check_names=False)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        TABLE.to_csv(index=False, sep=";", decimal=","),
        "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
        TABLE.to_csv(index=False, sep="\t"),
        TABLE.to_csv(index=False, sep=" "),
        TABLE.to_csv(index=False, decimal=","),
        TABLE.to_csv(index=False, quoting=1),
        TABLE.to_csv(),
        TABLE.to_csv(index_label=False),
        TABLE.to_csv(index_label="SampleID"),
        TABLE.set_axis(list("abcdefghijkl")).to_csv(index_label="who"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",\n"),
        "Results, 2024\n\n" + CLEAN,
        "Results,,,\n" + CLEAN,
        " WIDTH , Count,site,Fat \n" + CLEAN.partition("\n")[2],
    ],
    ids=range(17),
)
def test_files_as_people_save_them(content, read):
    assert_clean(*read(content))
    assert len(read(content, None)[0]) == 12


def test_workbooks_compression_and_encodings(read, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="empty")
        TABLE.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "Title"
    assert_clean(*km.read_table(tmp_path / "book.xlsx", "fat"))
    assert_clean(*read(gzip.compress(CLEAN.encode()), name="data.csv.gz"))
    assert_clean(*read(CLEAN.encode("utf-16"), encoding="utf-16"))


@pytest.mark.parametrize(
    "content",
    ['x,fat\n"1,200.5",1\n-3,2\n', "x;fat\n1.200,5;1\n−3;2\n", "x;fat\n1 200,5;1\n-3e0;2\n"],
)
def test_marks_that_leave_no_doubt(content, read):
    assert read(content)[0].x.tolist() == [1200.5, -3]


def test_ids_truth_values_and_separators_within_cells(read):
    X, _ = read("sample.id,ok,k,fat\n007,TRUE,u;v,1\n,,u;w,2\n009,FALSE,u;v,3\n")
    assert (X.index[0], list(X)) == ("007", ["ok", "k"])
    assert_array_equal(X.ok, [1, np.nan, 0])


def test_every_digit_is_read(read, rng):
    table = pd.DataFrame({"x": rng.normal(size=999) * 10.0 ** rng.integers(-30, 30, 999), "fat": 1})
    assert_array_equal(read(table.to_csv(index=False))[0].x, table.x)


def test_no_header_and_numbers_as_a_header(read):
    X, y = read(CLEAN.partition("\n")[2], -1)
    assert_clean(X.set_axis(TABLE.columns[:3], axis=1), y)
    spectra = "850,852,854,856,858,fat\n" + "0.3,0.1,0.7,0.2,0.2,9.5\n" * 4
    assert list(read(spectra)[0]) == ["850", "852", "854", "856", "858"]
    with pytest.raises(ValueError, match="could be a header"):
        read(spectra.replace(",fat", "").replace(",9.5", ""), None)


def test_gaps_stay_and_options_settle_doubts(read):
    X, _ = read(CLEAN.replace("1.35,1", "NA,"))
    assert X.isna().sum().tolist() == [1, 1, 0]
    assert read(CLEAN, categorical="count")[0]["count"].dtype == "category"
    assert list(read(TABLE.to_csv(index_label="day"), keep="day", drop="site")[0]) == [
        "day",
        "width",
        "count",
    ]
    assert read('x,fat\n"1,234",1\n"2,500",2\n', thousands=",")[0].x.tolist() == [1234, 2500]
    assert list(read(CLEAN, features=["COUNT", "width"])[0]) == ["COUNT", "width"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2.6", "2.6 cm"), "'width' holds numbers, but line 4 has '2.6 cm'"),
        (CLEAN.replace("1.35", '"1,35"', 1), "line 3 has '1,35'"),
        (CLEAN.replace("NA,1", "NA,", 1), "missing in line 3"),
        (CLEAN.replace("NA,1", "NA,1,9", 1), "line 3 has a cell in column 5"),
        (CLEAN.replace("fat", "fett"), "no single column 'fat'"),
        (CLEAN.replace("count", "width"), "two columns named"),
        (TABLE.to_csv(index_label="day"), "row numbers.*drop.*keep"),
        (CLEAN.replace("count", "patient_id"), "an ID"),
        ('x,fat\n"1,234",1\n"2,500",2\n', "decimal or thousands"),
        (CLEAN.replace("west", "wést").encode("cp1252"), "encoding"),
        ("x,fat\n12.5%,1\n9%,2\n", "line 2 has '12.5%'"),
        ("x;z;fat\n1.200;0,5;1\n2.500;1,5;2\n", "line 2 has '1.200'"),
        ("x,fat\n?,1\n?,2\n3,2\n", r"line 2 has '\?'"),
        ("x,fat\n1,u\n2,NA\n", "missing in line 3"),
        ("x,fat,z\n1,2,3\n4,5\n7,8,9\n", "line 3 has 2 cells"),
        ("x,fat\n1,5,3\n4,2,6\n7,1,2\n", "no name"),
        ('x,k,fat\n1,"u,2\n3,v,4\n5,"u,6\n7,v,8\n', "quote opened in line 2"),
        ("k,x,fat\na,1,2\nb,3,4\nTotal,4,6\n", "sums up"),
        ("?,2,u\n1,2,v\n2,3,u\n4,3,u\n", "could be a header"),
        ("land,2019,2020\na,1.5,1.5\nb,2.5,1\n", "could be a header"),
        ("width,fat\n", "no rows"),
        ("", "no rows"),
    ],
    ids=range(22),
)
def test_doubts_are_named(content, message, read):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["plain", "a.gz", "a.bz2", "a.xz"])
def test_libsvm_files_read_back_exactly(name, tmp_path, rng):
    X = np.c_[[0.1 + 0.2, 0, 1e-300], rng.normal(size=3), np.zeros(3)]
    km.write_libsvm(sparse.csr_array(X), [1, -1, 1 / 3], tmp_path / name)
    found, y = km.read_libsvm(tmp_path / name)
    assert_array_equal(np.c_[found.toarray(), y], np.c_[X, [1, -1, 1 / 3]])
    assert name != "plain" or (tmp_path / name).read_text().startswith("1 1:0.30000000000000004 2:")


def test_a_test_file_gets_the_training_files_columns(tmp_path):
    (path := tmp_path / "test").write_bytes(b"\xef\xbb\xbf+1 2:5\r\n\r\n-1 # none\r\n")
    assert_array_equal(km.read_libsvm(path, 3)[0].toarray(), [[0, 5, 0], [0, 0, 0]])
    with pytest.raises(ValueError, match="feature 2, beyond"):
        km.read_libsvm(path, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3000000000:1", "index is above"),
        ("1 1:.", "convert"),
        ("1 0:1", "zero_based"),
        ("1 1:nan", "NaN"),
    ],
)
def test_a_bad_libsvm_line_is_named(line, message, tmp_path):
    (path := tmp_path / "bad.svm").write_text("1 1:1\n" * 4 + f"{line}\n1 2:2\n")
    with pytest.raises(ValueError, match=rf"bad\.svm, line 5 .*{message}"):
        km.read_libsvm(path)
