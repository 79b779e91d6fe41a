"""Frames in and out."""

import gc
import subprocess
import sys
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sigla

CITIES = ["Oslo", "Lima", None, "Oslo", "A city with a long name"] * 3000
NAMES = ["Oslo", "Unused", "Lima", "A city with a long name"]
COUNTS = [("A CITY WITH A LONG NAME", 3000), ("LIMA", 3000), ("OSLO", 6000), (None, 3000)]


def keyed(keys: pa.DataType) -> pa.Table:
    return pa.table({"city": pa.array(CITIES).dictionary_encode().cast(pa.dictionary(keys, pa.string()))})


CATEGORICALS: dict[str, Callable[[], Any]] = {
    "polars categorical": lambda: pl.DataFrame({"city": CITIES}, {"city": pl.Categorical}),
    "polars enum": lambda: pl.DataFrame({"city": CITIES}, {"city": pl.Enum(NAMES)}),
    "pandas": lambda: pd.DataFrame({"city": pd.Categorical(CITIES, NAMES)}),
    "pandas ordered": lambda: pd.DataFrame({"city": pd.Categorical(CITIES, NAMES, ordered=True)}),
    "own dictionaries": lambda: pa.table(
        {"city": pa.chunked_array(pa.array(part).dictionary_encode() for part in (CITIES[:2], CITIES[2:]))}
    ),
    "sliced": lambda: pa.concat_tables([keyed(pa.int8())[:7], keyed(pa.int8())[7:]]),
    **{f"{keys} keys": lambda keys=keys: keyed(keys) for keys in ("int16", "int32", "int64", "uint16", "uint64")},
}


@pytest.mark.parametrize("kind", CATEGORICALS)
@pytest.mark.parametrize("way", ["register", "load"])
def test_categoricals_run_on_codes_and_come_back(db: sigla.Connection, kind: str, way: str) -> None:
    getattr(db, way)("t", CATEGORICALS[kind]())
    counts = db.sql("SELECT upper(city), count(*) FROM t GROUP BY 1 ORDER BY 1")
    assert ":dict" in counts.explain()
    assert counts.fetchall() == COUNTS

    assert db.sql("FROM t").to_arrow().schema.types == [pa.string_view()]
    kept = db.sql("FROM t", keep_dictionaries=True)
    assert pa.types.is_dictionary(kept.to_arrow()["city"].type)
    assert kept.to_arrow()["city"].to_pylist() == CITIES
    assert kept.to_polars()["city"].dtype == pl.Categorical
    assert kept.to_polars()["city"].to_list() == CITIES
    assert kept.to_pandas()["city"].dtype == "category"
    assert [None if pd.isna(city) else city for city in kept.to_pandas()["city"]] == CITIES
    assert kept.fetchall() == [(city,) for city in CITIES]


@pytest.mark.parametrize("rows", [1, 5000])
def test_a_function_may_merge_categories_or_give_null(db: sigla.Connection, rows: int) -> None:
    db.register("t", pa.table({"a": pa.array(["a", "A", "b", None] * rows).dictionary_encode()}))
    result, values = db.sql("SELECT nullif(upper(a), 'B') AS a FROM t", keep_dictionaries=True), ["A", "A", None, None]
    assert result.to_polars()["a"].to_list() == result.to_arrow()["a"].to_pylist() == values * rows
    assert result.to_pandas()["a"].value_counts().to_dict() == {"A": 2 * rows}


def test_polars_columns_of_no_type(db: sigla.Connection) -> None:
    frame = pl.DataFrame({"a": [None], "l": [[]], "s": [{"x": None}]}).with_columns(f=pl.concat_arr("a"))
    assert db.register("t", frame).sql("FROM t").fetchall() == [(None, [], {"x": None}, [None])]


def test_a_categorical_of_numbers_or_of_nothing(db: sigla.Connection) -> None:
    db.register("t", pd.DataFrame({"n": pd.Categorical([30, 10, 30]), "none": pd.Categorical([None] * 3)}))
    assert db.sql("SELECT sum(n), count(none) FROM t").fetchall() == [(70, 0)]


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame, pd.DataFrame])
def test_plain_frames(db: sigla.Connection, make: Callable[..., Any]) -> None:
    columns = {"i": [1, 2], "s": ["a", None], "f": [0.5, 1.5], "l": [["x"], []], "r": [{"a": "b"}, None], "n": [None] * 2}
    rows = list(zip(*columns.values(), strict=True))
    db.register("t", make(columns)).load("u", make(columns))
    assert db.sql("FROM t").fetchall() == db.sql("FROM u").fetchall() == rows
    assert db.sql("FROM t").to_arrow().to_pydict() == columns
    assert db.sql("FROM t").to_polars().rows() == rows
    frame = db.sql("FROM t").to_pandas()
    assert (frame["s"][0], list(frame["l"][0]), frame["r"][0]) == ("a", ["x"], {"a": "b"})


def test_no_rows_keep_their_columns(db: sigla.Connection) -> None:
    db.register("t", keyed(pa.int8()).schema.empty_table())
    result = db.sql("SELECT city, 1 AS n FROM t", keep_dictionaries=True)
    assert result.to_arrow().shape == result.to_polars().shape == result.to_pandas().shape == (0, 2)


def test_registering_shares_memory_and_loading_copies(db: sigla.Connection) -> None:
    for rows in (3, 5000):
        values = np.zeros(rows)
        frame = pa.table({"x": values})
        db.register("shared", frame).load("copied", frame, replace=True)
        values[0] = 7
        assert db.sql("SELECT (SELECT sum(x) FROM shared), (SELECT sum(x) FROM copied)").fetchone() == (7, 0)


def test_a_frame_lives_as_long_as_it_is_needed(db: sigla.Connection) -> None:
    before = pa.total_allocated_bytes()
    db.register("t", pa.table({"x": pa.array(range(200_000))}))
    result = db.sql("FROM t")
    assert result.fetchone() == (0,)
    db.unregister("T")
    gc.collect()
    assert pa.total_allocated_bytes() > before
    assert sum(x for (x,) in result.fetchall()) == sum(range(200_000))
    del result
    assert pa.total_allocated_bytes() == before


def test_registering_again_replaces_only_a_frame(db: sigla.Connection) -> None:
    db.register("t", pa.table({"a": [1]})).register("T", pa.table({"b": ["x"]})).load("u", db.sql("FROM t"))
    assert db.sql("SELECT b FROM t, (SELECT count(*) FROM u)").fetchall() == [("x",)]
    with pytest.raises(sigla.ProgrammingError, match="is a table"):
        db.register("u", pa.table({"a": [1]}))
    with pytest.raises(sigla.ProgrammingError, match="unknown"):
        db.unregister("v")


def failing() -> pa.RecordBatchReader:
    def batches() -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"x": range(5000)})
        raise OSError("the disk is gone")

    return pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches())


def test_a_stream_that_fails_midway_changes_nothing(db: sigla.Connection) -> None:
    db.register("t", pa.table({"x": [1]})).load("u", pa.table({"x": [2]}))
    for call in (
        lambda: db.register("t", failing()),
        lambda: db.load("u", failing(), replace=True),
        lambda: db.append("u", failing()),
    ):
        with pytest.raises(sigla.DataError, match="the disk is gone"):
            call()
    assert db.sql("FROM t, u").fetchall() == [(1, 2)]


def test_what_is_not_a_frame(db: sigla.Connection) -> None:
    with pytest.raises(TypeError, match="__arrow_c_stream__.*not dict"):
        db.register("t", {"a": [1]})
    with pytest.raises(ValueError, match="struct"):
        db.register("t", pa.chunked_array([[1]]))
    with pytest.raises(sigla.ProgrammingError, match="two columns"):
        db.register("t", pa.table({"a": [1], "A": [2]}))


def test_a_large_result_streams(db: sigla.Connection) -> None:
    result = db.sql("FROM range(1000000000000)")
    assert result.fetchmany(2) == [(0,), (1,)]
    assert result.to_arrow_reader().read_next_batch()[0][0].as_py() == 2
    assert "over 20 rows" in repr(result)


def test_a_result_that_fails_midway_keeps_failing(db: sigla.Connection) -> None:
    sql = "SELECT (CASE WHEN range < 500000 THEN '1' ELSE 'x' || chr(0) END)::INTEGER FROM range(600000)"
    result = db.sql(sql)
    with pytest.raises(pa.ArrowException, match="INTEGER"):
        pa.table(result)
    for read in (result.fetchall, result.to_arrow, db.sql(sql).to_polars, lambda: db.execute(sql)):
        with pytest.raises(sigla.DataError, match="INTEGER"):
            read()


def test_a_spent_result_is_not_an_empty_frame(db: sigla.Connection) -> None:
    result = db.sql("FROM range(3)")
    result.__arrow_c_stream__()
    assert pl.DataFrame(result).height == 3
    assert result.fetchall() == []
    with pytest.raises(sigla.InterfaceError, match="fetched"):
        result.to_arrow()


def test_files(db: sigla.Connection, tmp_path: Path) -> None:
    path = tmp_path / "t.parquet"
    db.sql(f"COPY (SELECT range AS id FROM range(5)) TO '{path}'")
    assert db.sql(f"SELECT sum(id) FROM '{tmp_path}/*.parquet'").fetchone() == (10,)
    assert db.load("t", path, primary_key="id").load("t", path, primary_key="id", replace=True).lookup("t", 4) == (4,)
    with pytest.raises(sigla.OperationalError, match="missing"):
        db.load("u", tmp_path / "missing.csv")
    closed = sigla.connect(file_access=False)
    for call in (lambda: closed.sql(f"FROM '{path}'"), lambda: closed.load("t", path)):
        with pytest.raises(sigla.OperationalError, match="file_access"):
            call()


def test_no_frame_library_is_needed() -> None:
    script = """if True:
        import sys
        sys.modules.update(pyarrow=None, pandas=None, polars=None, numpy=None)
        import sigla
        db = sigla.connect()
        print(db.register("t", db.sql("SELECT 1 AS a")).sql("FROM t").fetchall())
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[(1,)]\n"


@pytest.mark.parametrize("rows", [3, 5000])
@pytest.mark.parametrize("way", ["load", "append", "CREATE OR REPLACE TABLE t AS FROM f", "INSERT INTO t FROM f"])
def test_a_table_does_not_change_with_its_source(db: sigla.Connection, rows: int, way: str) -> None:
    keys, floats, items = np.arange(rows), np.arange(rows) / 3, np.arange(rows) / 7
    text = np.frombuffer(b"".join(b"%020d" % row for row in range(rows)), "u1").copy()
    strings = pa.StringArray.from_buffers(rows, pa.py_buffer(np.arange(rows + 1, dtype="i4") * 20), pa.py_buffer(text))
    views, offsets = strings.cast(pa.string_view()), np.arange(rows + 1, dtype="i4")
    lists = [pa.ListArray.from_arrays(offsets, values) for values in (items, views)]
    frame = pa.table([keys, floats, views, *lists], [*"kfslm"])
    before = frame.to_pylist()
    db.register("f", frame).sql("CREATE TABLE t (k BIGINT PRIMARY KEY, f DOUBLE, s VARCHAR, l DOUBLE[], m VARCHAR[])")
    if way == "load":
        db.load("t", frame, primary_key="k", replace=True)
    elif way == "append":
        db.append("t", frame)
    else:
        db.sql(way)
    for memory in (keys, floats, items, text):
        memory[:] = 65
    assert all(old != new for old, new in zip(before[0].values(), frame.to_pylist()[0].values(), strict=True))
    assert db.sql("FROM t ORDER BY k").to_arrow().to_pylist() == before


def test_only_a_named_index_is_a_column(db: sigla.Connection) -> None:
    def read(frame: pd.DataFrame) -> dict[str, list[Any]]:
        return db.register("t", frame).sql("FROM t").to_arrow().to_pydict()

    columns = {"v": [5, 1, 7], "year": [2020, 2021, 2022]}
    frame = pd.DataFrame(columns)
    assert read(frame.set_index("year")) == read(frame.set_index("year", drop=False)) == columns
    assert read(frame.set_index("year", append=True)) == read(frame.set_index(["v", "year"])) == columns
    assert read(frame.iloc[[2, 0, 1]]) == {"v": [7, 5, 1], "year": [2022, 2020, 2021]}
    with pytest.raises(sigla.ProgrammingError, match="index"):
        read(frame.rename_axis("v"))


def test_a_refused_stream_is_left_unread(db: sigla.Connection) -> None:
    db.sql("CREATE TABLE narrow (a INTEGER, b INTEGER); CREATE TABLE swapped (b BIGINT, a BIGINT); CREATE TABLE one (a BIGINT)")
    db.sql("CREATE TABLE t (a BIGINT, b BIGINT)")
    table = pa.table({"a": [1, 2, 3], "b": [4, 5, 6]})
    for stream, rows in ((table.to_reader(1), 3), (db.register("f", table).sql("FROM f"), 3), (table[:0].to_reader(), 0)):
        for name in ("narrow", "swapped", "one", "missing"):
            with pytest.raises(sigla.ProgrammingError, match=name):
                db.append(name, stream)
        for refused in (db.register, db.load):
            with pytest.raises(sigla.ProgrammingError):
                refused("t", stream)
        with pytest.raises(sigla.ProgrammingError, match="primary key"):
            db.append("t", stream, replace=True)
        assert db.append("t", stream) == rows


def test_what_would_be_misread_is_refused(db: sigla.Connection) -> None:
    periods = pd.DataFrame({"c": pd.period_range("2020-01", periods=2, freq="M")})
    for frame in (pl.DataFrame({"c": [object()]}), periods, periods.set_index("c"), pa.table(periods)):
        with pytest.raises(sigla.NotSupportedError, match='"c" holds'):
            db.register("t", frame)
    for make in (pl.Series, pd.Series, lambda rows: pa.chunked_array([rows])):
        assert db.register("t", make([{"a": 1}])).sql("FROM t").fetchall() == [(1,)]
        with pytest.raises(sigla.DataError, match="NULL"):
            db.register("t", make([{"a": 1}, None]))
    with pytest.raises(sigla.ProgrammingError, match='"nothing"'):
        db.register("nothing", pd.DataFrame())


def test_a_columns_name_is_no_selector(db: sigla.Connection) -> None:
    columns = {"*": [None], "^.*$": [None], "n": [1]}
    assert db.register("t", pl.DataFrame(columns)).sql("FROM t").to_arrow().to_pydict() == columns


def test_slices_of_nested_structs(db: sigla.Connection) -> None:
    values = [{"s": {"a": row}} for row in range(5)]
    pairs = pa.array([[it, None] for it in values], pa.list_(pa.array(values).type, 2))
    table = pa.table({"c": values, "l": [[it] for it in values], "f": pairs}).slice(1)
    for frame in (table, table.to_batches()[0], table.to_reader(2), table.to_struct_array(), pl.DataFrame(table).slice(0)):
        assert db.register("t", frame).sql("FROM t").to_arrow().to_pylist() == table.to_pylist()
    assert db.register("t", pl.DataFrame({"c": values}).slice(3)).sql("SELECT c.s.a FROM t").fetchall() == [(3,), (4,)]

    class Foreign:
        def __arrow_c_stream__(self) -> object:
            return table.__arrow_c_stream__()

    with pytest.raises(sigla.DataError, match="nested structs"):
        db.register("t", Foreign())


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame, pd.DataFrame])
def test_durations_are_intervals(db: sigla.Connection, make: Callable[..., Any]) -> None:
    spans = [timedelta(200_000), timedelta(-1, 5, 6), None]
    db.register("f", make({"d": spans})).load("t", make({"d": spans})).append("t", make({"d": spans}))
    assert db.sql("FROM t").fetchall() == [(span,) for span in spans * 2]
    later = db.sql("SELECT (DATE '2000-01-01' + d)::DATE FROM f WHERE d > INTERVAL 1 HOUR")
    assert later.fetchall() == [(date(2000, 1, 1) + spans[0],)]
    assert db.sql("FROM f").to_polars()["d"].to_list() == spans
    assert db.sql("FROM f").to_pandas()["d"].dtype == "timedelta64[us]"


def test_what_polars_has_no_form_for(db: sigla.Connection) -> None:
    assert db.sql("SELECT 1 a, 2 a, 3 a_1").to_polars().to_dicts() == [{"a": 1, "a_2": 2, "a_1": 3}]
    with pytest.raises(sigla.NotSupportedError, match="months"):
        db.sql("SELECT INTERVAL 1 MONTH").to_polars()
