"""Statements, values, lookups, errors and display."""

import doctest
import pickle
import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sigla

ROOT = Path(__file__).parents[3]
KEYS = [
    True, -(2**63), "é\0x", date(1, 1, 1), datetime.fromisoformat("1969-12-31 23:59:59.000001"),
    datetime(2024, 2, 29, 1, tzinfo=timezone(timedelta(hours=2))), time(23, 59, 59, 5), Decimal("-0.050"), UUID(int=7),
]
OTHERS = [None, 1.5, float("inf"), b"\0\xff", 2**100, timedelta(-3, 4, 5), ["a", None], [[1], [], None], []]


@pytest.mark.parametrize("value", KEYS + OTHERS, ids=repr)
def test_a_parameter_comes_back_as_it_was(db: sigla.Connection, value: Any) -> None:
    assert db.sql("SELECT ?", [value]).fetchall() == [(value,)]


@pytest.mark.parametrize("key", KEYS, ids=repr)
def test_a_lookup_takes_and_gives_each_type(db: sigla.Connection, key: Any) -> None:
    columns = ", ".join(f"? AS c{index}" for index in range(1 + len(OTHERS)))
    db.load("t", db.sql(f"SELECT {columns}", [key, *OTHERS]), primary_key="c0")
    assert db.lookup("t", key) == (key, *OTHERS)
    assert db.lookup("t", None) is None


def test_values_of_numpy_and_pandas(db: sigla.Connection) -> None:
    values = [np.int8(3), np.bool_(True), np.arange(2), np.datetime64("2024-01-02", "ns"), pd.NaT]
    assert db.sql("SELECT ?, ?, ?, ?::DATE, ?", values).fetchone() == (3, True, [0, 1], date(2024, 1, 2), None)
    instant = pd.Timestamp("2024-01-02 03:04:05.000000006")
    assert db.sql("SELECT ? AS t", [instant]).to_pandas()["t"][0] == instant


@pytest.mark.parametrize(("value", "text"), [
    (np.timedelta64(1, "M"), "1 month"),
    (np.timedelta64(3, "12h"), "1 day 12:00:00"),
    (np.datetime64("12000-01-01"), "12000-01-01"),
    (np.datetime64("2020-02"), "2020-02-01"),
    (np.datetime64(5000, "ps"), "1970-01-01 00:00:00.000000005"),
    (np.array(["2020-01-01", "NaT"], "datetime64[D]"), "[2020-01-01, NULL]"),
    (np.timedelta64("NaT", "s"), None),
    (pd.NA, None),
], ids=repr)
def test_numpys_times_keep_their_meaning(db: sigla.Connection, value: Any, text: str | None) -> None:
    assert db.sql("SELECT ?::VARCHAR", [value]).fetchone() == (text,)


def test_no_time_is_cut(db: sigla.Connection) -> None:
    for span in (pd.Timedelta(-1001), np.timedelta64(1001, "ns")):
        assert db.sql("SELECT ? AS d", [span]).to_pandas()["d"][0] == span
    for value in (np.datetime64(5, "ps"), np.datetime64(2**62, "Y"), np.timedelta64(2**62, "W")):
        with pytest.raises(sigla.DataError):
            db.sql("SELECT ?", [value])


def test_nested_and_temporal_columns(db: sigla.Connection) -> None:
    maps = pa.array([[("z", 0)], [("a", 1)], None], pa.map_(pa.string(), pa.int8()))
    spans, instants = pa.array([0, 5, None], pa.duration("ms")), pa.array([0, 1, None], pa.timestamp("s", "Asia/Tokyo"))
    result = db.register("t", pa.table({"m": maps, "d": spans, "t": instants})).sql("FROM t")
    assert result.to_pandas()["m"][1] == [("a", 1)]
    result.fetchone()
    assert list(result) == [({"a": 1}, timedelta(milliseconds=5), datetime.fromtimestamp(1, UTC)), (None, None, None)]


def test_values_that_do_not_convert(db: sigla.Connection) -> None:
    endless: list[Any] = []
    endless.append(endless)
    for value in (10**38, Decimal("NaN"), Decimal("1E999999"), endless):
        with pytest.raises(sigla.DataError):
            db.sql("SELECT ?", [value])
    for parameters in ([object()], "a", {"a": 1}):
        with pytest.raises(TypeError):
            db.sql("SELECT ?", parameters)
    result = db.sql("SELECT DATE '9999-12-31' + 1")
    with pytest.raises(sigla.DataError, match="DATE"):
        result.fetchall()
    assert result.to_arrow().num_rows == 1


def test_lookups_follow_their_table(db: sigla.Connection) -> None:
    db.load("t", pa.table({"id": pa.array([1, 2], pa.int8()), "v": ["a", "b"]}), primary_key="id")
    assert [db.lookup("t", key) for key in (1, 2.0, np.int64(2), (1,))] == [(1, "a"), (2, "b"), (2, "b"), (1, "a")]
    assert [db.lookup("t", key) for key in (3, 1.5, 257, 2**70)] == [None] * 4
    assert db.append("t", pa.table({"id": pa.array([1], pa.int8()), "v": ["c"]}), replace=True) == 1
    assert db.lookup("T", 1, ["V", "id"]) == ("c", 1)
    with pytest.raises(sigla.DataError):
        db.lookup("t", "one")

    db.load("t", pa.table({"a": ["x"], "b": [1]}), primary_key=["b", "a"], replace=True)
    assert db.lookup("t", (1, "x"), "a") == ("x",)
    with pytest.raises(sigla.ProgrammingError, match="2 parts"):
        db.lookup("t", 1)
    db.sql("DROP TABLE t; CREATE TABLE t (a INTEGER)")
    with pytest.raises(sigla.ProgrammingError, match="primary key"):
        db.lookup("t", (1, "x"), "a")


def test_scripts_and_writes(db: sigla.Connection) -> None:
    written = db.sql("CREATE TABLE t (a INTEGER PRIMARY KEY); INSERT INTO t VALUES ($1), ($1 + 1);", [1])
    assert (written.rowcount, written.description, written.fetchall()) == (2, None, [])
    assert repr(written) == "(2 rows changed)"
    assert db.executemany("INSERT INTO t VALUES (?)", ((n,) for n in range(3, 6))) == 3
    result = db.sql("SELECT a FROM t ORDER BY a")
    db.sql("DELETE FROM t")
    assert (result.columns, result.types, result.rowcount) == (["a"], ["INTEGER"], -1)
    assert (result.fetchone(), result.fetchmany(2), list(result)) == ((1,), [(2,), (3,)], [(4,), (5,)])
    assert result.fetchone() is None


def test_explaining_runs_no_earlier_statement_again(db: sigla.Connection) -> None:
    result = db.sql("CREATE TABLE t AS SELECT 1 AS a; SELECT a FROM t WHERE a > ?", [0])
    assert "Scan t" in result.explain()
    assert db.explain("FROM t", analyze=True) != db.explain("FROM t")
    with pytest.raises(sigla.ProgrammingError, match="column 8"):
        db.explain("SELECT nope")


def test_a_cursor_has_the_same_tables_and_its_own_settings(db: sigla.Connection) -> None:
    other = db.cursor()
    db.load("t", pa.table({"a": ["x"] * 5000}))
    other.sql("/* first */ set keep_dictionaries = true")
    assert [pa.types.is_dictionary(it.sql("FROM t").to_arrow()[0].type) for it in (db, other)] == [False, True]
    whole = db.execute("SELECT 1")
    assert repr(db) == "<sigla.Connection, 1 table>"
    db.close()
    assert (repr(db), whole.fetchall()) == ("<sigla.Connection, closed>", [(1,)])
    assert other.sql("SELECT count(*) FROM t").fetchone() == (5000,)
    with pytest.raises(sigla.InterfaceError, match="closed"):
        db.sql("SELECT 1")
    with other.sql("FROM t") as result:
        result.fetchone()
    with pytest.raises(sigla.InterfaceError, match="closed"):
        result.fetchone()


@pytest.mark.parametrize(("sql", "kind", "message"), [
    ("SELECT 1;\nSELECT nope", sigla.ProgrammingError, r'"nope".*\(line 2, column 8\)'),
    ("SELECT ?", sigla.ProgrammingError, "takes 1 parameter"),
    (" ; ", sigla.ProgrammingError, "no statement"),
    ("BEGIN", sigla.NotSupportedError, "not supported"),
    ("SELECT 'x'::INTEGER", sigla.DataError, "INTEGER"),
    ("CREATE TABLE t (a INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (1)", sigla.IntegrityError, "duplicate"),
    ("FROM 'missing.parquet'", sigla.OperationalError, "missing.parquet"),
])
def test_errors(db: sigla.Connection, sql: str, kind: type[sigla.Error], message: str) -> None:
    with pytest.raises(kind, match=message) as caught:
        db.execute(sql)
    assert type(pickle.loads(pickle.dumps(caught.value))) is kind


def test_limits(tmp_path: Path) -> None:
    groups = "SELECT count(*) FROM (SELECT DISTINCT range * 1000003 FROM range(600000))"
    assert sigla.connect(memory_limit="4MB", spill_folder=tmp_path).sql(groups).fetchone() == (600000,)
    with pytest.raises(sigla.OutOfMemoryError):
        sigla.connect(memory_limit=4_000_000, spill_limit=0).execute(groups)
    with pytest.raises(sigla.OutOfMemoryError, match="tables"):
        sigla.connect(table_memory_limit="1KB").load("t", pa.table({"a": range(5000)}))
    with pytest.raises(sigla.CancelledError, match="timeout"):
        sigla.connect(timeout=0.05).execute("SELECT sum(range % 7) FROM range(1000000000000)")
    assert sigla.connect(memory_limit=1e9, timeout=0).sql(groups).fetchone() == (600000,)
    for wrong in ({"memory_limit": "lots"}, {"memory_limit": -1}, {"timeout": -1}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            sigla.connect(**wrong)


def test_display_is_safe_and_takes_no_rows(db: sigla.Connection, monkeypatch: pytest.MonkeyPatch) -> None:
    result = db.sql('SELECT ? AS "<b>", 10 AS n UNION ALL SELECT NULL, 2 ORDER BY n', ["\x1b<i>日本"])
    assert repr(result).splitlines() == [
        "<b>         │       n",
        "VARCHAR     │ INTEGER",
        "────────────┼────────",
        "NULL        │       2",
        "\\x1b<i>日本 │      10",
        "(2 rows)",
    ]
    assert "&lt;b&gt;</th>" in result._repr_html_()
    assert "<i>" not in result._repr_html_()
    monkeypatch.setenv("COLUMNS", "15")
    assert repr(result).endswith("(2 rows; 1 of 2 columns shown)")
    assert len(result.fetchall()) == 2


def test_the_examples_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    for page in ("README.md", "docs/python.md"):
        examples = "\n".join(re.findall(r"^```pycon\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE))
        failed, tried = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(examples, {}, page, page, 0))
        assert (failed, tried > 0) == (0, True)
    assert doctest.testmod(sigla) == (0, 2)
