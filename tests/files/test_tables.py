"""The one table reader: files as people save them give the numbers of a clean file, or a message."""

import csv
import math
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import pyisossa as iso
from pyisossa._files import cells, text

ROWS = [
    ["species", "time", "mass", "value", "sd"],
    ["Glycérol", 0.5, 0, 0.625, 0.01],
    ["Glycérol", 0.5, 1, 0.375, 0.01],
    ["NA", 1440.0, 0, None, 2.5e-05],
]
CLEAN = "species,time,mass,value,sd\nGlycérol,0.5,0,0.625,0.01\nGlycérol,0.5,1,0.375,0.01\nNA,1440,0,,2.5e-05\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_is_the_table(table):
    assert [list(table.columns), *table.astype(object).where(table.notna(), None).to_numpy().tolist()] == ROWS


def read(tmp_path, content, **options):
    path = tmp_path / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return iso.read_measurements(path, **options)


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "data.xlsx")
    return tmp_path / "data.xlsx"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("content", [CLEAN, EUROPEAN.replace("\n", "\r\n")], ids=["commas", "semicolons"])
def test_encodings(tmp_path, content, encoding):
    assert_is_the_table(read(tmp_path, content.encode(encoding)))


@pytest.mark.parametrize(("name", "encoding"), [("Δpgi", "utf-8"), ("葡萄糖", "utf-8"), ("µ ± ½", "cp1252")])
def test_a_lone_symbol_is_not_taken_for_another_language(tmp_path, name, encoding):
    assert read(tmp_path, f"species,time,value\n{name},1,0.5\n".encode(encoding))["species"][0] == name


AS_SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in EUROPEAN.splitlines()),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "titles": "Experiment 12; day 3, time, 9:00\n\nsep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "spaces": CLEAN.replace(",", " ,\u00a0 "),
    "headers": CLEAN.replace("species,time,mass,value,sd", "Metabolite,TIME (min),Mass,Value,St. Dev."),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "trailing delimiters": CLEAN.replace("01\n", "01,,\n"),
    "comments and a footnote": CLEAN.replace("NA,", "# washed, twice, or, more, than, that\nNA,") + "Exported today\n",
    "two files joined": CLEAN.replace("NA,", "species,time,mass,value,sd\nNA,"),
    "words for missing": CLEAN.replace(",,", ",n.d.,"),
    "percent": CLEAN.replace("0.625", "62.5%"),
    "clear thousands": CLEAN.replace("1440", '"1,440.0"'),
    "spaced thousands": EUROPEAN.replace("1440", "1\u202f440"),
    "masses by name": CLEAN.replace(",0,", ",M+0,").replace(",1,", ",m1,"),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_how_a_file_was_saved_makes_no_difference(tmp_path, content):
    assert_is_the_table(read(tmp_path, content))


REFUSED = {
    "line 4.*'1,440' could be 1440 or 1.44": CLEAN.replace("1440", '"1,440"'),
    "line 4.*'1.440' could be 1440 or 1.44": EUROPEAN.replace("1440", "1.440"),
    "line 2: it has more cells": CLEAN.replace("0.625", "0,625"),
    "line 3: under 'value', '<LOD' is not a number": CLEAN.replace("0.375", "<LOD"),
    "'1_2' is not a number": CLEAN.replace("0.375", "1_2"),
    "line 3: a value is infinite": CLEAN.replace("0.375", "inf"),
    "line 3: cannot read the mass '1.5'": CLEAN.replace(",1,", ",1.5,"),
    "line 4: the cell under 'species' is empty": CLEAN.replace("NA", ""),
    "line 4: a quotation mark is never closed": CLEAN.replace("NA", '"NA'),
    "no column `value`.*'area'": CLEAN.replace("value", "area"),
    "'value' and 'Value' could each be": CLEAN.replace("sd", "Value"),
    "'atom' meant to be `atoms`": CLEAN.replace("sd", "atom"),
    "no measurements": CLEAN.splitlines()[0],
    "is empty": "\n",
    "binary data|not text": bytes(range(256)),
    r"old \(.xls\)": b"\xd0\xcf\x11\xe0" + bytes(100),
    "damaged": b"PK\x03\x04 cut short",
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=REFUSED)
def test_doubtful_files_are_refused_with_the_cause(tmp_path, message, content):
    with pytest.raises(iso.InputError, match=f"data.csv.*({message})"):
        read(tmp_path, content)


def test_three_decimals_after_a_comma_in_a_file_with_semicolons(tmp_path):
    assert read(tmp_path, "species;time;value\nA;1;1,234\n")["value"][0] == 1.234


def test_a_missing_file(tmp_path):
    with pytest.raises(iso.InputError, match=r"cannot read .*absent\.csv"):
        iso.read_measurements(tmp_path / "absent.csv")


def test_excel_finds_its_sheet_and_header(tmp_path):
    rows = [["Run 12"], [], *([None, *row] for row in ROWS)]
    assert_is_the_table(iso.read_measurements(workbook(tmp_path, notes=[["Read me"]], results=rows)))


def test_excel_does_not_choose_among_likely_sheets(tmp_path):
    path = workbook(tmp_path, control=ROWS[:2], treated=ROWS)
    with pytest.raises(iso.InputError, match="control, treated could each be"):
        iso.read_measurements(path)
    with pytest.raises(iso.InputError, match="did you mean 'treated'"):
        iso.read_measurements(path, sheet="treatd")
    assert_is_the_table(iso.read_measurements(path, sheet="Treated"))


def test_a_formula_without_a_result_is_not_a_missing_value(tmp_path):
    with pytest.raises(iso.InputError, match="line 2: a formula has no stored result"):
        iso.read_measurements(workbook(tmp_path, results=[ROWS[0], ["A", 1, 0, "=1/2", 0.1]]))


def test_limits_on_size(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(text.MAX_BYTES + 1)
    with pytest.raises(iso.InputError, match="limit of 256 MB"):
        iso.read_measurements(tmp_path / "huge.csv")
    with pytest.raises(iso.InputError, match="limit of 20,000 columns"):
        read(tmp_path, "species,value" + ",x" * cells.MAX_COLUMNS)
    with pytest.raises(iso.InputError, match="50,000,000 cells"):
        read(tmp_path, "species,value" + ",x" * 10_000 + "\nA,1" * 10_000)
    monkeypatch.setattr(cells, "MAX_UNPACKED_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", bytes(2**21))
    with pytest.raises(iso.InputError, match="unpacks to over the limit"):
        iso.read_measurements(tmp_path / "packed.xlsx")


def test_exported_text_is_no_formula_and_reads_back(tmp_path):
    names = ["=1+1", "+A", "-A", "@SUM(A1)", "α-KG"]
    table = pd.DataFrame(
        {"time": math.inf, "value": [-0.1, 1 / 3, 1e-300, np.nan, 2], "=note": "x;=1"}, pd.Index(names, name="species")
    )
    iso.write_csv(table, tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0] == ["species", "time", "value", "'=note"]
    assert rows[1] == ["'=1+1", "inf", "-0.1", "x;'=1"]
    assert [row[0] for row in rows[2:]] == ["'+A", "'-A", "'@SUM(A1)", "α-KG"]
    back = iso.read_measurements(tmp_path / "out.csv")
    assert back["species"].tolist() == names
    np.testing.assert_array_equal(back["value"], table["value"])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.csv"
    path.write_text("old")
    monkeypatch.setattr(text.os, "fsync", full_disk)
    with pytest.raises(iso.InputError, match="No space left"):
        iso.write_csv(pd.Series([1.0]), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
