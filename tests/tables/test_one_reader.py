"""Every command takes the same rows from a file, and writes back only the cells that it filled."""

import csv
import datetime
import gzip
import io
import json
import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal

import pclang
from pclang import DataError, limits
from pclang.circuit import REAL, Variable
from pclang.cli import main
from pclang.learning import read_training
from pclang.tables import ReadOptions, parquet, read_rows, read_table, streaming, text_files
from pclang.tables.chosen_rows import ChosenRows
from pclang.tables.writing import write_tables

MODEL = """
var Sky: {"clear", "cloudy"}
var Temp: real
param m = 12.5
circuit days = Categorical(Sky | p=[0.2, 0.8]) * Normal(Temp | mean=m, sd=3)
"""
TEMPS = np.random.default_rng(0).normal(18.5, 5, 40).round(2)
FRAME = pd.DataFrame({"Id": [f"d{row}" for row in range(40)], "Sky": ["clear", "cloudy"] * 20, "Temp": TEMPS})
CLEAN, TOTAL = FRAME.to_csv(index=False), round(TEMPS.sum(), 1)
READERS = [
    "learn {} --no-tune -o out.pc",
    "fit days.pc {} -o out.pc",
    "eval days.pc {} --mean",
    "eval days.pc {}",
    "impute days.pc {} -o out.jsonl",
    "map days.pc {} -o out.jsonl",
    "sample days.pc --given {} -o out.jsonl",
]
X = [Variable("X", REAL)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, saved):
    monkeypatch.chdir(tmp_path)
    saved(MODEL, "days.pc")
    saved(CLEAN, "clean.csv")
    return tmp_path


def run(command, status=0):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout_bytes.decode()


def result_of(command, data):
    printed = run(command.format(data))
    if " -o " not in command:
        return printed
    with open(command.split()[-1]) as file:  # noqa: PTH123
        return [line for line in file if not line.startswith("#")]


def filled(saved, content, options="", name="rows.csv"):
    path = saved(content, name)
    run(f"impute days.pc {name} -o {name} {options}")
    return path.read_bytes()


@pytest.mark.parametrize("command", READERS)
def test_every_command_takes_the_same_rows(saved, command):
    clean = result_of(command, "clean.csv")
    saved(CLEAN.replace("\nd7", "\n,,\n\nd7") + ",,\n , ,\n\n")
    assert result_of(command, "rows.csv") == clean
    saved(f"{CLEAN},,\nTotal,,{TOTAL}\n,,\n")
    assert "rows.csv, line 43: this row holds the totals" in run(command.format("rows.csv"), 2)
    assert result_of(command, "rows.csv --totals skip") == clean


@pytest.mark.parametrize("size", [200, 1 << 20])
@pytest.mark.parametrize(
    "last",
    [
        f"Subtotal,,{TOTAL}",
        f"TOTAL (40 rows),,{TOTAL}\n",
        f",,{TOTAL}\n,,\n",
        f"Total,,{2 * TOTAL}\n",
        f"Gesamt,clear,{TOTAL}\n",
        f"Average,,{TEMPS.mean():.2f}\nSum,,{TOTAL}\n",
        f'Total,,"${TOTAL}"\nSource: a sheet,,\n',
        f"Avg,,{TEMPS.mean():.0f}\n",
        f"Mean temperature,,{TEMPS.mean():.2f}\n",
    ],
)
def test_totals_under_any_label(saved, monkeypatch, size, last):
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", size)
    saved(CLEAN + last)
    assert "line 42: this row holds the totals" in run("eval days.pc rows.csv --mean", 2)
    assert len(run("eval days.pc rows.csv --totals data").split()) > 41


LINES = CLEAN.splitlines(keepends=True)


def subtotals(*ends):
    spans = pairwise([0, *ends, 40])
    return LINES[0] + "".join(
        "".join(LINES[start + 1 : end + 1]) + f"Subtotal,,{TEMPS[start:end].sum():.2f}\n"
        for start, end in spans
    )


@pytest.mark.parametrize(
    "text",
    [
        f"{CLEAN}Total,,{TOTAL}\nAverage,,{TEMPS.mean():.0f}\n",
        f"{CLEAN}Average,,{TEMPS.mean():.0f}\n",
        f"{CLEAN}Count,,40\nTotal,,{TOTAL}\nMax,,{TEMPS.max()}\nStd. dev.,,4\n",
        f"{CLEAN},,{TOTAL}\n,,\nSource: a sheet,,\n",
        f"{CLEAN},,\nNotes:,,\nIn degrees,,\n",
        CLEAN.replace("\n", f"\nTotal,,{TOTAL}\n", 1),
        subtotals(1, 20),
        subtotals(20).replace("d3,", "Total Wine,"),
    ],
    ids=[
        "rounded mean",
        "only that",
        "statistics",
        "above a note",
        "notes",
        "on top",
        "of one row",
        "beside a shop",
    ],
)
def test_no_summary_is_taken_for_a_row(saved, text):
    saved(text)
    assert "--totals skip" in run("eval days.pc rows.csv", 2)
    assert run("eval days.pc rows.csv --totals skip") == run("eval days.pc clean.csv")


@pytest.mark.parametrize(
    "labels", [["Good", "Average"] * 20, ["Ann"] * 39 + ["Max"], ["A"] * 39 + ["Mean Girls"]]
)
def test_values_that_sound_like_summaries_are_rows(saved, labels):
    frame = FRAME.assign(Id=labels)
    saved(frame.assign(Year=2024 if "Good" in labels else range(40)).to_csv(index=False))
    assert run("eval days.pc rows.csv") == run("eval days.pc clean.csv")


def test_subtotals_are_skipped_and_written_back(saved):
    text = "Id,Sky,Temp\na,clear,1\nb,{},2\nN total,,3\nc,clear,4\nd,clear,5.5\nS total,,9.5\nTotal,,12.5\n"
    assert filled(saved, text.format(""), "--totals skip").decode() == text.format("cloudy")


@pytest.mark.parametrize(
    "cells", [[1, 2, 3], [1, 1, 1, 3], [2**n for n in range(20)], [1, -1] * 10 + [1, 1], [0] * 30]
)
def test_a_chance_sum_is_no_total(saved, cells):
    assert len(read_rows(saved("X\n" + "\n".join(map(str, cells))), X).cells) == len(cells)


def test_notes_below_the_table_are_no_rows(saved):
    text = CLEAN + ",,\nSource: a sheet,,\nMade by hand,,\n"
    saved(text)
    assert "line 43: this row is a note" in run("impute days.pc rows.csv", 2)
    assert run("impute days.pc rows.csv --totals skip") == text


def test_a_second_header_is_named(saved):
    saved("A,B\nx,y\nx,z\nA,B\nx,y\n")
    assert "line 4: this repeats the header" in run("learn rows.csv -o out.pc", 2)
    saved(CLEAN + CLEAN)
    assert "line 42: this repeats the header" in run("impute days.pc rows.csv --unknown missing", 2)


def test_empty_lines_can_be_rows(saved):
    text = "Sky,Temp\nclear,1\n,\nclear,2\n,\n"
    assert filled(saved, text).decode() == text
    assert filled(saved, text, "--empty-lines rows").decode() == text.replace("\n,", "\ncloudy,12.5")


@pytest.mark.parametrize("name", ["coded.csv", "coded.parquet", "single.parquet", "coded.jsonl"])
def test_a_missing_code_is_a_number(name):
    coded = pd.concat([FRAME, FRAME.head(4).assign(Temp=-999.9)])
    coded.to_csv("coded.csv", index=False, float_format="%.3f")
    coded.to_parquet("coded.parquet", index=False)
    coded.astype({"Temp": "float32"}).to_parquet("single.parquet", index=False)
    coded.to_json("coded.jsonl", orient="records", lines=True)
    options = ReadOptions(na=("-999.9",))
    assert np.nanmean(read_training(name, options=options).cells[:, -1]) == pytest.approx(TEMPS.mean())
    assert pl.read_csv(run(f"impute days.pc {name} --na -999.9").encode())["Temp"][-1] == 12.5
    assert np.isnan(read_rows(coded, [Variable("Temp", REAL)], options=options).cells).sum() == 4


def test_a_missing_code_among_labels(saved):
    saved("Sky,Temp\n-9.0,1\n")
    assert run("map days.pc rows.csv --na -9") == "Sky,Temp\ncloudy,1\n"


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ('Note,Sky,Temp\n"{{""id"": ""7""}}",{},1\n"a\r\nb,c","clear",{}', ""),
        ('Note\tSky\tTemp\r\n{{"id": "7"}}\t{}\t1\r\n\r\n5" nail\tclear\t{}\r\n', ""),
        ('Note,Sky,Temp\n"{{\\"id\\": \\"7\\"}}",{},1\n"open,clear,{}\n', "--no-quotes"),
        ('\ufeffWeek 1\r\rNote , Sky , Temp\r "a, b" ,{}, 1.50 \rx, "clear",{}\r', ""),
        ("Sky,Temp,,\n{},1\nclear,{},,,\n", ""),
        ("{},1\nclear,{}\n", "--no-header"),
        ("Note;Sky;Temp\nCafé;{};1.5\n€;clear;{}\n", "--encoding cp1252"),
        ("Note;Sky;Temp\nCafé;{};1.5\n敌;clear;{}\n", "--encoding utf-16"),
        ('"Sky" "Temp"\n"a 1" {} 1\n"a 2" "clear" {}\n', ""),
    ],
)
def test_text_is_written_back_byte_for_byte(saved, form, options):
    encoding = options.split()[1] if "--encoding" in options else "utf-8"
    gap = "NA" if form.startswith('"Sky') else ""
    done = filled(saved, form.format(gap, gap).encode(encoding), options)
    assert done == form.format("cloudy", "12.5").encode(encoding)
    assert filled(saved, done, options) == done
    run(f"eval days.pc rows.csv -o rows.csv {options}")
    assert "--no-header" in options or len(run(f"eval days.pc rows.csv {options}").split()) == 3


@settings(max_examples=40)
@given(
    notes=st.lists(st.text('a ,"\n\r', max_size=4), min_size=1, max_size=6),
    end=st.sampled_from(["\r\n", "\n\r"]),
    keeps_end=st.booleans(),
)
def test_only_the_gaps_change_beside_any_text(tmp_path_factory, notes, end, keeps_end):
    def text(gap):
        stream = io.StringIO()
        rows = [[note, gap if row % 3 else "1.50", "x" + note] for row, note in enumerate(notes * 30)]
        csv.writer(stream, lineterminator=end).writerows([["A", "X", "B"], *rows])
        return stream.getvalue()[: None if keeps_end else -2].encode()

    path = tmp_path_factory.getbasetemp() / "beside.csv"
    path.write_bytes(text(""))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "BATCH_CHARACTERS", 1500)
        patch.setattr(streaming, "BATCH_CELLS", 1)
        batches = streaming.stream_rows(path, X, (), ReadOptions(quotes=True, header_line=1), keep=True)
        write_tables((rows.completed(np.nan_to_num(rows.cells), as_text=True) for rows in batches), path)
    assert path.read_bytes() == text("0.0")


def test_columns_are_added_beside_short_rows_and_decimal_commas(saved):
    saved("Temp,,\n1\n2,,,\n")
    assert run("map days.pc rows.csv --missing Sky") == "Temp,,,Sky\n1,,,cloudy\n2,,,cloudy,\n"
    saved("Temp\n1,5\nNA\n2\n")
    assert run("map days.pc rows.csv --missing Sky") == 'Temp,Sky\n"1,5",cloudy\n"12,5",cloudy\n2,cloudy\n'


@pytest.mark.parametrize(
    "notes",
    [['"{\\"id\\": 7}"', "b", "c"], ['"open', "b", "c"], ['"open', "b", 'shut"'], ['"a" b', "b", "c"]],
)
def test_a_stray_quote_is_named_at_its_line(saved, notes):
    saved("Sky\tNote\tTemp\nclear\ta\t1\n" + "".join(f"clear\t{note}\t7\n" for note in notes))
    message = run("eval days.pc rows.csv", 2)
    assert "line 3" in message
    assert "--no-quotes" in message
    assert len(run("eval days.pc rows.csv --no-quotes").split()) == 5


def test_a_file_keeps_its_compression_under_any_name(saved):
    done = filled(saved, gzip.compress(b"Sky,Temp\nclear,\n"), name="rows.gzip")
    assert gzip.decompress(done) == b"Sky,Temp\nclear,12.5\n"


def test_a_label_that_the_encoding_lacks_loses_nothing(saved):
    saved(MODEL.replace("cloudy", "敌"), "days.pc")
    path = saved("Sky,Temp\n,1\n")
    assert "cannot hold '敌'" in run("impute days.pc rows.csv -o rows.csv --encoding cp1252", 2)
    assert path.read_text() == "Sky,Temp\n,1\n"


@pytest.mark.parametrize("name", ["df.parquet.gzip", "table"])
def test_parquet_keeps_its_index_types_and_compression(name):
    def frame(sky, temp):
        columns = {
            "Sky": pd.Categorical(["clear", sky], ["foggy", "cloudy", "clear"], ordered=True),
            "Temp": np.array([1.1, temp], np.float32),
            "Birds": pd.array([None, 3], "Int64"),
            "At": pd.to_datetime(["2024-01-01", "2024-06-01"], utc=True).tz_convert("Europe/Paris"),
        }
        return pd.DataFrame(columns, index=pd.Index(["a", "b"], name="day"))

    frame(None, nan).to_parquet(name, compression="gzip")
    schema = pq.read_schema(name)
    run(f"impute days.pc {name} -o {name}")
    pd.testing.assert_frame_equal(pd.read_parquet(name), frame("cloudy", 12.5))
    assert pq.read_schema(name).equals(schema, check_metadata=True)
    assert pq.read_metadata(name).row_group(0).column(0).compression == "GZIP"


@pytest.mark.parametrize(("last", "dtype", "value"), [(7, "Int64", 7), (None, "float64", 12.5)])
def test_parquet_widens_only_a_column_that_cannot_hold_its_values(monkeypatch, last, dtype, value):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    pd.DataFrame({"Sky": "clear", "Temp": pd.array([1] * 3000 + [last], "Int64")}).to_parquet("t.parquet")
    run("impute days.pc t.parquet -o t.parquet")
    temps = pd.read_parquet("t.parquet")["Temp"]
    assert (temps.dtype, temps.tolist()) == (dtype, [1] * 3000 + [value])


def test_a_label_that_looks_like_a_formula_stays_text(saved):
    labels = ["=1+1", "'=1+1", "@x", "-a", "+1 555", "-1", "<=50K", "-"]
    saved(
        f"var `=L`: {{{json.dumps(labels)[1:-1]}}}\ncircuit c = Categorical(`=L` | p={[0.125] * 8})", "odd.pc"
    )
    run("sample odd.pc -n 200 --seed 1 -o drawn.csv")
    drawn = pl.read_csv("drawn.csv")
    assert set(drawn["'=L"]) == {"'=1+1", "''=1+1", "'@x", "'-a", "'+1 555", "-1", "<=50K", "-"}
    model = pclang.compile("odd.pc")
    assert_array_equal(read_rows("drawn.csv", model.circuit.variables).cells, model.sample(200, seed=1))
    (learned,) = read_training("drawn.csv").variables
    assert (learned.name, set(learned.domain.states)) == ("=L", set(labels))
    saved("=L\nNA\n")
    assert run("map odd.pc rows.csv").split()[1][0] != "="


@pytest.mark.parametrize(
    ("cells", "numbers", "written"),
    [
        (["$1,234.50", "-$5.25", "($7.00)", "$-1"], [1234.5, -5.25, -7, -1], "$12.50"),
        (["$1,234", "$5"], [1234, 5], "$12.50"),
        (["1.234,50 €", "-2,25 €"], [1234.5, -2.25], "12,50 €"),
        (["45%", "7%", "0", "12.5 %"], [0.45, 0.07, 0, 0.125], "1250%"),
        ([*map(str, range(10, 70)), "07", "10"], [*range(10, 70), 7, 10], "12.5"),
    ],
)
def test_numbers_as_people_type_them(saved, cells, numbers, written):
    frame = pd.DataFrame({"Sky": "clear", "Temp": [*cells, None]})
    path = saved(frame.to_csv(index=False))
    for data in (path, frame) if written != "12.5" else (path,):
        assert_array_equal(read_training(data, types={"Sky": "ignore"}).cells[:, 0], [*numbers, nan])
    assert pl.read_csv(run("impute days.pc rows.csv").encode(), infer_schema=False)["Temp"][-1] == written


@pytest.mark.parametrize("cells", ["45%\n45", "$5\n€5"])
def test_two_units_in_a_column_are_refused(saved, cells):
    with pytest.raises(DataError, match=r"line 3, column 'X'.*one unit"):
        read_rows(saved(f"X\n{cells}\n"), X)


def test_padded_codes_stay_labels(saved):
    (variable,) = read_training(saved("Zip\n02134\n90210\n90210\n")).variables
    assert variable.domain.states == ("02134", "90210")


def workbook(name, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)


R_TABLE = '"Id","Sky","Temp"\n' + "".join(
    f'"{row + 1}","{id}","{sky}",{temp}\n' for row, (id, sky, temp) in enumerate(FRAME.values)
)
SHEET = [["Weather"], [], list(FRAME), *FRAME.values.tolist()]
FORMS = {
    "indented.json": lambda name: FRAME.to_json(name, orient="records", indent=2),
    "flat.json.gz": lambda name: FRAME.to_json(name, orient="records"),
    "lines.jsonl": lambda name: FRAME.to_json(name, orient="records", lines=True),
    "arrow.feather": FRAME.to_feather,
    "book.xlsx": lambda name: workbook(name, {"Days": SHEET, "Empty": [], "Notes": [["By hand"]]}),
    "partitioned": lambda name: FRAME.to_parquet(name, partition_cols=["Sky"], index=False),
    "r.csv": lambda name: open(name, "w").write(R_TABLE),  # noqa: PTH123, SIM115
    "r.txt": lambda name: open(name, "w").write(R_TABLE.replace(",", " ")),  # noqa: PTH123, SIM115
}


@pytest.mark.parametrize("name", FORMS)
def test_other_forms_give_the_same_table(name):
    FORMS[name](name)
    expected = float(run("eval days.pc clean.csv --mean"))
    assert float(run(f"eval days.pc {name} --mean")) == pytest.approx(expected)
    assert pclang.compile("days.pc").log_prob(name).mean() == pytest.approx(expected)
    assert {variable.name for variable in read_training(name).variables} == {"Sky", "Temp"}
    written = pd.read_csv(io.StringIO(run(f"map days.pc {name}")), sep=None, engine="python")
    assert sorted(written[list(FRAME)].values.tolist()) == sorted(FRAME.values.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FRAME.to_json(indent=2), "one JSON object"),
        (FRAME.to_json(orient="split"), "one JSON object"),
        (FRAME.to_json(orient="values", indent=2), "JSON"),
        (FRAME.to_json(orient="records", indent=2)[:-9], "JSON"),
        (R_TABLE.replace('"', ""), "write.table"),
        (CLEAN.replace(",", " "), "--separator space"),
        (CLEAN.removeprefix("Id,"), "write.table"),
        (FRAME.to_string(index=False), "lined up with spaces"),
        (FRAME.to_html(), "HTML"),
        ("| a | b |\n|---|--:|\n| 1 | x |\n", "Markdown"),
        ("- a: 1\n  b: x\n- a: 2\n  b: y\n", "YAML"),
        ("% Notes\n\n@RELATION r\n@data\n1,x\n", "ARFF"),
        (FRAME.assign(Temp=FRAME.Temp.astype(str) + " °C").to_csv(), "numbers with the unit '°C'"),
    ],
)
def test_a_form_that_is_no_table_is_named(saved, content, message):
    saved(content)
    assert message in run("learn rows.csv -o out.pc", 2)


def test_workbooks(folder):
    workbook(
        "b.xlsx", {"Days": [*SHEET, ["Total", None, TOTAL]], "Notes": [["Made", datetime.date(2024, 1, 1)]]}
    )
    assert "'Days', 'Notes'. Choose one with --sheet" in run("eval days.pc b.xlsx", 2)
    assert "line 44: this row holds the totals" in run("eval days.pc b.xlsx --sheet Days", 2)
    before = (folder / "b.xlsx").read_bytes()
    assert "written back" in run("impute days.pc b.xlsx --sheet Days --totals skip -o b.xlsx", 2)
    assert (folder / "b.xlsx").read_bytes() == before


@pytest.mark.parametrize(
    "sky",
    [
        pa.array(["clear", None], pa.string_view()),
        pa.array(["clear", None]).dictionary_encode(),
        pa.DictionaryArray.from_arrays([0, None], pa.array(["clear"], pa.string_view())),
    ],
)
@pytest.mark.parametrize("temp", [pa.array([1.5, None]).dictionary_encode(), pa.array([None, None])])
def test_arrow_backed_columns(sky, temp):
    table, model = pa.table({"Sky": sky, "Temp": temp}), pclang.compile("days.pc")
    frame = pd.DataFrame({name: pd.arrays.ArrowExtensionArray(table[name]) for name in table.column_names})
    result = model.map(frame)
    assert result.iloc[1].tolist() == ["cloudy", 12.5]
    assert result["Sky"].dtype == frame["Sky"].dtype
    assert model.map(table).to_pylist()[1] == {"Sky": "cloudy", "Temp": 12.5}


def test_too_many_columns_are_refused_at_once(saved):
    saved(gzip.compress(b"," * 2_000_000 + b"Sky,Temp\n"))
    assert f"the limit is {limits.TABLE_COLUMNS:,}" in run("eval days.pc rows.csv", 2)


def test_an_arrays_name_is_a_key():
    text = "var B[3]: bool\ncircuit c = prod(Bernoulli(B[i] | p=0.9) for i in range(3))"
    model = pclang.compile(pclang.loads(text))
    assert model.log_prob({"B": np.array([1, 0, nan])}) == pytest.approx(np.log(0.09))
    assert model.map({"B": [False, None, False]}) == {"B": [False, True, False]}
    with pytest.raises(DataError, match="array of 3 variables"):
        model.log_prob({"B": [True]})
    with pytest.raises(DataError, match=r"'B\[0\]' twice"):
        model.log_prob({"B": [True] * 3, "B[0]": False})


FORKED = """
import multiprocessing, pandas, pclang
model = pclang.compile("days.pc")
frame = pandas.read_csv("clean.csv")
jobs = [
    lambda: model.log_prob("clean.csv"),
    lambda: pclang.learn(frame),
    lambda: model.sample(3, output="pandas"),
    lambda: model.log_prob(frame),
]

def work(job):
    try:
        return len(jobs[job]())
    except pclang.PclangError as error:
        return "spawn" in str(error)

import polars
for order in [0, 2], range(4):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map(work, order))
    model.log_prob("clean.csv")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are spawned")
def test_a_forked_worker_answers_or_names_spawn():
    printed = subprocess.check_output([sys.executable, "-c", FORKED], text=True, timeout=100)
    assert printed == "[40, 3]\n[True, True, True, 40]\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_a_closed_output_and_a_cache_in_the_home_folder(folder):
    environment = os.environ | {"HOME": str(folder / "home"), "PCLANG_CACHE_DIR": "~/kc"}
    command = f"'{sys.executable}' -m pclang eval days.pc clean.csv --mean >&-"
    result = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "error: standard output is closed. Name a file with -o.\n",
    )
    assert (folder / "home/kc").is_dir()
    assert not (folder / "~").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("eval days.pc clean.csv -o out.csv 2>&-", 0, ""),
        ("check days.pc >&-", 0, ""),
        ("check - <&-", 2, "error: standard input is closed. Pass a file in place of -.\n"),
    ],
)
def test_other_closed_streams(command, status, message):
    result = subprocess.run(f"'{sys.executable}' -m pclang {command}", shell=True, capture_output=True)
    assert (result.returncode, result.stderr.decode()) == (status, message)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_sigterm_leaves_no_draft(folder):
    program = """if True:
        import signal, pclang.files
        with pclang.files.replacing("a"), pclang.files.replacing("clean.csv"):
            signal.raise_signal(signal.SIGTERM)
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == -15
    assert sorted(path.name for path in folder.iterdir()) == ["clean.csv", "days.pc"]


@pytest.mark.parametrize("copy", ["model.bak", "model~", ".old"])
def test_a_save_keeps_the_arrays_of_a_copy(folder, monkeypatch, copy):
    monkeypatch.setattr(limits, "NUMBERS_IN_TEXT", 0)
    for p in 0.001, 0.002:
        text = f"var X: range(100)\ncircuit c = Categorical(X | p={[p] * 99 + [1 - 99 * p]})"
        pclang.loads(text).save("model.pc")
        if p == 0.001:
            (folder / copy).write_bytes((folder / "model.pc").read_bytes())
    (folder / copy).rename("model.pc")
    assert pclang.compile("model.pc").log_prob({"X": 0}) == pytest.approx(np.log(0.001))


@pytest.mark.parametrize(
    ("copy", "change"),
    [("old.pc.gz", gzip.compress), ("old.pc", lambda text: text.replace(b'"model.', b'"./model.'))],
)
def test_a_save_keeps_the_arrays_of_a_packed_or_edited_copy(folder, saved, monkeypatch, copy, change):
    monkeypatch.setattr(limits, "NUMBERS_IN_TEXT", 0)
    saved("no gzip", "damaged.gz")
    for p in 0.1, 0.2, 0.3:
        pclang.loads(f"var X: bool\ncircuit c = Bernoulli(X | p={p})").save("model.pc")
        if p == 0.1:
            saved(change((folder / "model.pc").read_bytes()), copy)
    assert pclang.compile(copy).log_prob({"X": True}) == pytest.approx(np.log(0.1))
    assert len(list(folder.glob("*.npz"))) == 2


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_a_circuit_and_its_arrays_may_be_links_into_a_store(folder, monkeypatch):
    monkeypatch.setattr(limits, "NUMBERS_IN_TEXT", 0)
    pclang.loads(f"var X: range(100)\ncircuit c = Categorical(X | p={[0.01] * 100})").save("model.pc")
    for number, path in enumerate(list(folder.glob("model.*"))):
        (stored := folder / "store" / str(number) / "blob").parent.mkdir(parents=True)
        path.symlink_to(path.rename(stored))
    assert pclang.compile("model.pc").log_prob({"X": 0}) == pytest.approx(np.log(0.01))


def test_numbas_cache_is_never_a_folder_named_tilde(folder, monkeypatch):
    from numba import config

    from pclang.fitting.jit import kernel

    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.setattr(config, "CACHE_DIR", "~/numba")
    kernel(lambda: 1)
    assert (folder / "home/numba").is_dir()

    monkeypatch.delenv("HOME")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(config, "CACHE_LOCATOR_CLASSES", "UserWideCacheLocator")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.setattr(os, "access", lambda *_: False)
    kernel(lambda: 1)
    assert not (folder / "~").exists()


@pytest.mark.parametrize("backend", [{}, {"dtype_backend": "pyarrow"}])
def test_a_categorical_under_dask(backend):
    import dask.dataframe as dd

    FRAME.assign(Sky=pd.Categorical(["clear", None] * 20)).to_parquet("rows.parquet")
    rows, model = dd.read_parquet("rows.parquet", **backend), pclang.compile("days.pc")
    assert model.map(rows).compute(scheduler="sync")["Sky"].tolist() == ["clear", "cloudy"] * 20
    assert_array_equal(model.log_prob(rows).compute(scheduler="sync"), model.log_prob("rows.parquet"))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_later_batches_keep_the_style_of_the_first(saved, monkeypatch, name):
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", 400)
    saved("var B: bool\nvar X: real\ncircuit c = Bernoulli(B | p=0.9) * Normal(X | mean=2, sd=1)", "c.pc")
    text = "B,Note,X\n" + 'FALSE,"a,b",1.50\n{0},NA,{1}\n{0},,{1}\n' * 150
    saved(text.format("NA", ""))
    run(f"impute c.pc rows.csv -o {name}")
    expected = pl.read_csv(text.format("TRUE", "2.0").encode(), infer_schema=False)
    assert pl.read_csv(name, separator="," if name == "out.csv" else "\t", infer_schema=False).equals(
        expected
    )


def test_options_reach_learning_and_fitting_from_python(saved):
    path = saved(f"{CLEAN}d40,clear,-999.0\nTotal,,{TOTAL - 999}\n")
    table = read_table(path, ReadOptions(na=("-999",), totals="skip"))
    for circuit in pclang.learn(table, tune=False), pclang.fit("days.pc", table):
        assert pclang.compile(circuit).mean({})[-1] == pytest.approx(TEMPS.mean(), abs=0.1)


@pytest.mark.parametrize(
    ("named", "mark", "encoding"),
    [("utf-16", "\ufeff", "utf-16-be"), ("utf-32", "\ufeff", "utf-32-le"), ("utf-8-sig", "", "utf-8")],
)
def test_the_byte_order_and_its_mark_stay(saved, named, mark, encoding):
    text = mark + "Id,Sky,Temp\né,clear,{}\n"
    assert filled(saved, text.format("").encode(encoding), f"--encoding {named}") == text.format(12.5).encode(
        encoding
    )
    assert "no byte-order mark" in run("eval days.pc clean.csv --encoding utf-16", 2)


def test_a_name_does_not_make_a_file_compressed(saved):
    assert filled(saved, "Sky,Temp\nclear,\n", name="rows.csv.gz") == b"Sky,Temp\nclear,12.5\n"


def test_json_lines_are_typed_by_their_own_suffix_in_any_case(folder):
    run("impute days.pc clean.csv -o OUT.JSONL")
    assert json.loads((folder / "OUT.JSONL").read_text().splitlines()[0])["Temp"] == TEMPS[0]
    assert "not .pkl" in run("impute days.pc clean.csv -o out.pkl", 2)


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize("other", [[b"\xff"], [[b"\xff"]], pd.period_range("2020-01", periods=1, freq="M")])
def test_a_column_that_text_cannot_hold_is_named(other, output):
    FRAME[:1].assign(Other=other).to_parquet("rows.parquet")
    assert "cannot hold column 'Other'" in run(f"impute days.pc rows.parquet -o {output}", 2)


@pytest.mark.parametrize(
    "ends", [pa.array([datetime.datetime(9999, 12, 31)] * 1500), pa.array([1] * 1500, pa.timestamp("ns"))]
)
def test_sparks_timestamps_keep_their_values_and_form(monkeypatch, ends):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    monkeypatch.setattr(streaming, "BATCH_CELLS", 1000)  # Each stored batch is cut into slices.
    table = pa.table({"Sky": ["clear"] * 1500, "Temp": [*range(1499), None], "Ends": ends})
    pq.write_table(table, "rows.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table("rows.parquet").frame()["Ends"].to_arrow() == ends
    run("impute days.pc rows.parquet -o rows.parquet")
    file = pq.ParquetFile("rows.parquet", coerce_int96_timestamp_unit=ends.type.unit)
    assert file.schema.column(2).physical_type == "INT96"
    assert file.read() == table.set_column(1, "Temp", pa.array([*range(1499), 12.5]))


def test_a_delta_tables_folder_is_not_its_rows(folder):
    (folder / "lake/_delta_log").mkdir(parents=True)
    (folder / "lake/_delta_log/0.json").write_text('{"remove": {"path": "old.parquet"}}')
    for name in ("old", "new"):
        FRAME.to_parquet(f"lake/{name}.parquet")
    assert "is a Delta Lake or Iceberg table" in run("eval days.pc lake --mean", 2)


def test_a_merged_cell_belongs_to_each_of_its_rows():
    book = openpyxl.Workbook()
    for row in [["Weather"], ["Sky", "Temp"], ["clear", 1], [None, 2], [None, 3]]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("A3:A4")
    book.save("b.xlsx")
    assert read_table("b.xlsx").frame().rows() == [("clear", "1"), ("clear", "2"), (None, "3")]


@pytest.mark.parametrize("cell", ["123’456.5", "123\u2009456.5", "1,23,456.5", "–123456.5"])
def test_more_ways_to_set_off_digits(saved, cell):
    assert abs(read_rows(saved(f'X\n"{cell}"\n0.5\n'), X).cells[0, 0]) == 123456.5


@pytest.mark.parametrize("na", ["-999", -999, [-999], ("-999", "inf")])
def test_a_missing_code_from_python_in_any_form(na):
    frame = pl.DataFrame({"X": [-999.0, 9.0, np.inf]})
    cells = read_rows(frame, X, options=ReadOptions(na=na)).cells[:, 0]
    assert_array_equal(cells, [nan, 9, nan if isinstance(na, tuple) else np.inf])


@pytest.mark.parametrize("option", [{"totals": "eror"}, {"decimal": ";"}, {"separator": ";;"}])
def test_a_misspelled_option_is_refused(option):
    with pytest.raises(DataError, match=next(iter(option))):
        ReadOptions(**option)


@pytest.mark.parametrize("height", [1, 2])
def test_polars_objects_are_their_values(height):
    model, cells = pclang.compile("days.pc"), {"Sky": ["clear", None][:height], "Temp": [1.5, 2][:height]}
    objects = pl.DataFrame([pl.Series(name, column, dtype=pl.Object) for name, column in cells.items()])
    assert_array_equal(model.log_prob(objects), model.log_prob(pl.DataFrame(cells)))
    assert model.map(objects).rows() == [("clear", 1.5), ("cloudy", 2)][:height]


def test_a_filled_table_keeps_its_notes_unless_they_no_longer_hold():
    model = pclang.compile("days.pc")
    frame = pd.DataFrame({"Temp": pd.array([None, 1], "Int64")}, index=["a", "b"])
    frame.attrs["unit"] = "°C"
    assert model.impute(frame, missing=["Sky"]).attrs == {"unit": "°C"}
    for table in pa.Table.from_pandas(frame), pa.RecordBatch.from_pandas(frame):
        result = model.impute(table, missing=["Sky"])
        assert type(result) is type(table)
        assert result.to_pandas()["Temp"].to_dict() == {"a": 12.5, "b": 1}


def test_an_event_or_a_position_in_the_place_of_rows_or_a_name():
    model = pclang.compile("days.pc")
    with pytest.raises(DataError, match=r"circuit.condition\('Temp > 3'\)"):
        model.posterior("Temp > 3", "Sky")
    with pytest.raises(DataError, match="no variable 0"):
        model.posterior({}, 0)


def test_the_place_of_a_row_that_was_read_alone_or_copied():
    rows = read_rows(pd.DataFrame({"X": [1.0]}, index=["only"]), X)
    assert rows.place(0) == "row 0 (index 'only')"
    assert ChosenRows(rows, rows.cells[[0, 0]], np.array([0, 0])).place(1) == "row 0 (index 'only')"


def test_the_nan_that_python_writes_to_json_is_missing(saved):
    table = read_table(saved(json.dumps([{"Id": 'a "NaN"', "X": nan}, {"Id": "b", "X": 1.5}])))
    assert table.frame().rows() == [('a "NaN"', None), ("b", 1.5)]


def test_an_extension_column_of_text_counts_as_text(folder):
    table = pa.table({"Sky": pa.array(["clear", None], pa.json_()), "Temp": [1.5, None]})
    pq.write_table(table, folder / "json.parquet")
    model = pclang.compile("days.pc")
    expected = model.log_prob(pa.table({"Sky": ["clear", None], "Temp": [1.5, None]}))
    for rows in table, pl.from_arrow(table), "json.parquet":
        assert_array_equal(model.log_prob(rows), expected)
    assert model.map(table).to_pylist()[1] == {"Sky": "cloudy", "Temp": 12.5}


def test_a_zone_that_polars_lacks_is_named(folder):
    moment = pa.array([datetime.datetime(2020, 1, 1)], pa.timestamp("us", "+05:30"))
    pq.write_table(pa.table({"Sky": ["clear"], "Temp": [1.5], "At": moment}), folder / "zone.parquet")
    assert "the offset +05:30" in run("eval days.pc zone.parquet", 2)
