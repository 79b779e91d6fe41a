"""The driver through `adbc_driver_manager` and from C. SIGLA_ADBC_DRIVER is the library's path."""

import doctest
import os
import re
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import adbc_driver_manager as manager
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from adbc_driver_manager import AdbcStatusCode as Status
from adbc_driver_manager import dbapi

CRATE = Path(__file__).parents[1]
DRIVER = Path(os.environ["SIGLA_ADBC_DRIVER"]).resolve()
ENDLESS = "SELECT sum(range % 7) FROM range(1000000000000)"


def connect(**options: str) -> dbapi.Connection:
    return dbapi.connect(driver=str(DRIVER), db_kwargs={f"sigla.{k}": v for k, v in options.items()}, autocommit=True)


@pytest.fixture
def db() -> Iterator[dbapi.Connection]:
    with connect(threads="2") as connection:
        yield connection


@pytest.fixture
def cursor(db: dbapi.Connection) -> Iterator[dbapi.Cursor]:
    with db.cursor() as cursor:
        cursor.executescript("""
            CREATE TABLE towns (id INTEGER PRIMARY KEY, name VARCHAR);
            INSERT INTO towns VALUES (1, 'Oslo'), (2, 'Lima');
            CREATE VIEW town_names AS SELECT name FROM towns""")
        yield cursor


def rows(cursor: dbapi.Cursor, sql: str, parameters: object = None) -> list[tuple]:
    cursor.execute(sql, parameters)
    return cursor.fetchall()


def test_queries_and_parameters(cursor: dbapi.Cursor) -> None:
    for key, found in ((2, [("Lima",)]), (3, []), (None, []), (1, [("Oslo",)])):
        assert rows(cursor, "SELECT name FROM towns WHERE id = ?", [key]) == found
    values = ("é", 1.5, date(2024, 2, 29), Decimal("1.10"), b"\0", ["a", None], None)
    assert rows(cursor, "SELECT ?, ?, ?, ?, ?, ?, ?", values) == [values]
    assert "Scan towns" in str(rows(cursor, "EXPLAIN FROM towns"))


def test_a_bound_batch_runs_once_for_each_row(cursor: dbapi.Cursor) -> None:
    cursor.executemany("INSERT INTO towns VALUES (?, ?)", [(3, "Pune"), (4, None)])
    assert cursor.rowcount == 2
    keys = pa.Table.from_batches([pa.record_batch({"id": ids}) for ids in ([3, 9], [1])])
    assert rows(cursor, "SELECT name FROM towns WHERE id = ?", keys) == [("Pune",), ("Oslo",)]
    assert rows(cursor, "SELECT name FROM towns WHERE id = ?", keys.schema.empty_table()) == []
    assert cursor.description[0][0] == "name"
    assert rows(cursor, "SELECT id + ? FROM towns WHERE id = 1", pa.table({"x": [1.0, 0.5, None]})) == [(2,), (1.5,), (None,)]


def test_a_statement_describes_itself_without_running(cursor: dbapi.Cursor) -> None:
    assert cursor.adbc_prepare("SELECT ? FROM towns WHERE name = ?").types == [pa.null(), pa.string()]
    assert cursor.adbc_execute_schema("SELECT name FROM towns WHERE id > ?").types == [pa.string()]
    assert len(cursor.adbc_execute_schema(ENDLESS)) == 1
    with pytest.raises(dbapi.NotSupportedError):
        cursor.adbc_execute_schema("DELETE FROM towns")
    assert len(rows(cursor, "FROM towns")) == 2


def test_a_large_result_streams_and_may_fail_midway(cursor: dbapi.Cursor) -> None:
    cursor.execute("FROM range(1000000000000)")
    assert cursor.fetchmany(2) == [(0,), (1,)]
    cursor.execute("SELECT (CASE WHEN range < 500000 THEN '1' ELSE 'x' || chr(0) END)::INTEGER FROM range(600000)")
    with pytest.raises(pa.ArrowException, match="INTEGER"):
        cursor.fetch_arrow_table()


def test_ingest_modes(cursor: dbapi.Cursor) -> None:
    data = pa.table({"k": ["a", "b"], "v": pa.array(["x", "x"]).dictionary_encode()})
    for mode, total in (("create", 2), ("append", 4), ("create_append", 6), ("replace", 2)):
        assert cursor.adbc_ingest("t", data, mode) == 2
        assert rows(cursor, "SELECT count(*), max(v) FROM t") == [(total, "x")]
    assert cursor.adbc_ingest("u", data.to_reader(1), "create_append") == 2
    for table, mode, status in (
        ("t", "create", Status.ALREADY_EXISTS),
        ("towns", "append", Status.ALREADY_EXISTS),
        ("missing", "append", Status.NOT_FOUND),
    ):
        with pytest.raises(dbapi.Error) as caught:
            cursor.adbc_ingest(table, data, mode)
        assert caught.value.status_code == status


def test_an_ingest_that_fails_changes_nothing(cursor: dbapi.Cursor) -> None:
    def batches() -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"x": range(5000)})
        raise OSError("the disk is gone")

    with pytest.raises(dbapi.DataError, match="the disk is gone"):
        cursor.adbc_ingest("towns", pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches()), "replace")
    cursor.adbc_statement.set_options(**{"sigla.ingest.primary_key": "x"})
    with pytest.raises(dbapi.IntegrityError):
        cursor.adbc_ingest("towns", pa.table({"x": [1, 1]}), "replace")
    assert rows(cursor, "SELECT name FROM towns ORDER BY id") == [("Oslo",), ("Lima",)]


@pytest.mark.parametrize("size", [3, 5000])
def test_an_ingest_gives_the_hosts_memory_back(cursor: dbapi.Cursor, size: int) -> None:
    before, text = pa.total_allocated_bytes(), ["longer than twelve bytes"] * size
    data = pa.table([[0.5] * size, text, pa.array(text, pa.string_view()), pa.array(text).dictionary_encode()], [*"abcd"])
    cursor.adbc_ingest("t", data)
    del data
    assert pa.total_allocated_bytes() == before


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("way", ["replace", "append", "insert"])
def test_a_table_does_not_change_with_its_source(cursor: dbapi.Cursor, size: int, way: str) -> None:
    keys, floats, offsets = np.arange(size), np.arange(size) / 3, np.arange(size + 1, dtype="i4")
    text = np.frombuffer(b"".join(b"%020d" % row for row in range(size)), "u1").copy()
    views = pa.StringArray.from_buffers(size, pa.py_buffer(offsets * 20), pa.py_buffer(text)).cast(pa.string_view())
    data = pa.table([keys, floats, views, *(pa.ListArray.from_arrays(offsets, it) for it in (floats, views))], [*"kfslm"])
    before = [tuple(row.values()) for row in data.to_pylist()]
    cursor.execute("CREATE TABLE t (k BIGINT PRIMARY KEY, f DOUBLE, s VARCHAR, l DOUBLE[], m VARCHAR[])")
    if way == "insert":
        cursor.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", data)
    else:
        cursor.adbc_ingest("t", data, way)
    for memory in (keys, floats, text):
        memory[:] = 65
    assert rows(cursor, "FROM t ORDER BY k") == before


def test_a_refused_append_reads_nothing(cursor: dbapi.Cursor) -> None:
    for columns in ({"id": [1], "name": ["x"]}, {"id": [1]}):
        batch = pa.record_batch(columns)
        for count in (0, 2):
            batches = iter([batch] * count)
            with pytest.raises(dbapi.Error) as caught:
                cursor.adbc_ingest("towns", pa.RecordBatchReader.from_batches(batch.schema, batches), "append")
            assert (caught.value.status_code, len(list(batches))) == (Status.ALREADY_EXISTS, count)


def test_bound_values_reach_no_other_statement(db: dbapi.Connection) -> None:
    with manager.AdbcStatement(db.adbc_connection) as statement:
        statement.set_sql_query("SELECT ?")
        statement.bind(pa.record_batch({"a": [1]}))
        statement.set_sql_query("SELECT ? + 1")
        with pytest.raises(dbapi.ProgrammingError, match="takes 1 parameter"):
            statement.execute_query()
        statement.bind(pa.record_batch({"a": [1]}))
        statement.set_options(**{"adbc.ingest.target_table": "t"})
        with pytest.raises(dbapi.ProgrammingError, match="no data"):
            statement.execute_update()


def test_durations_are_intervals(cursor: dbapi.Cursor) -> None:
    for mode in ("create", "append"):
        cursor.adbc_ingest("t", pa.table({"d": [timedelta(1, 1), timedelta(0)]}), mode)
    later = rows(cursor, "SELECT TIMESTAMP '2020-01-01' + d FROM t WHERE d > ?", [timedelta(1)])
    assert later == [(datetime.fromisoformat("2020-01-02 00:00:01"),)] * 2


def test_a_stream_of_sliced_nested_structs_gets_an_error(cursor: dbapi.Cursor) -> None:
    with pytest.raises(dbapi.DataError, match="nested structs"):
        cursor.adbc_ingest("t", pa.table({"c": [{"s": {"a": row}} for row in range(5)]}).slice(1).to_reader())
    assert rows(cursor, "SELECT 1") == [(1,)]


def test_a_batch_of_sliced_nested_structs_is_ingested(cursor: dbapi.Cursor) -> None:
    structs = [{"s": {"a": row} if row != 3 else None} for row in range(5)]
    batch = pa.record_batch({"c": structs, "all": [[it] for it in structs]}).slice(2)
    assert cursor.adbc_ingest("t", batch) == 3
    assert rows(cursor, 'SELECT c.s.a, "all"[1].s.a FROM t') == [(2, 2), (None, None), (4, 4)]


def test_a_null_row_is_refused(cursor: dbapi.Cursor) -> None:
    cursor.adbc_statement.set_sql_query("SELECT ?")
    with pytest.raises(dbapi.ProgrammingError, match="NULL in the place of a row"):
        cursor.adbc_statement.bind(pa.array([{"a": 1}, None]))
    assert rows(cursor, "SELECT 1") == [(1,)]


def test_a_cancelled_stream_keeps_failing(cursor: dbapi.Cursor) -> None:
    cursor.adbc_statement.set_sql_query("FROM range(1000000000000)")
    reader = pa.RecordBatchReader.from_stream(cursor.adbc_statement.execute_query()[0])
    cursor.adbc_cancel()
    for _ in range(2):
        with pytest.raises(pa.ArrowException, match="cancelled"):
            reader.read_all()


def test_catalog(db: dbapi.Connection, cursor: dbapi.Cursor) -> None:
    def tables(**filters: object) -> list[dict]:
        return db.adbc_get_objects(**filters).read_all().to_pylist()[0]["catalog_db_schemas"][0]["db_schema_tables"]

    assert db.adbc_get_info()["vendor_name"] == "sigla"
    assert db.adbc_get_table_types() == ["table", "view"]
    assert db.adbc_get_table_schema("TOWNS") == pa.schema([pa.field("id", pa.int32(), False), ("name", pa.string())])
    assert db.adbc_get_table_schema("town_names").names == ["name"]
    with pytest.raises(dbapi.Error) as caught:
        db.adbc_get_table_schema("missing")
    assert caught.value.status_code == Status.NOT_FOUND

    view, table = tables()
    assert (view["table_type"], len(view["table_columns"]), view["table_constraints"]) == ("view", 1, [])
    assert [(it["column_name"], it["ordinal_position"], it["xdbc_type_name"]) for it in table["table_columns"]] == [
        ("id", 1, "INTEGER"), ("name", 2, "VARCHAR")]
    assert table["table_constraints"][0]["constraint_column_names"] == ["id"]
    assert [it["table_name"] for it in tables(table_name_filter="tow_s")] == ["towns"]
    assert [it["table_name"] for it in tables(table_name_filter="town\\_%")] == ["town_names"]
    assert [it["column_name"] for it in tables(column_name_filter="n%")[1]["table_columns"]] == ["name"]
    assert tables(depth="tables")[0]["table_columns"] is None
    assert tables(depth="db_schemas") is None
    assert db.adbc_get_objects(depth="catalogs").read_all().to_pylist() == [{"catalog_name": "", "catalog_db_schemas": None}]
    assert db.adbc_get_objects(catalog_filter="other").read_all().num_rows == 0


def test_pandas_writes_and_reads(db: dbapi.Connection) -> None:
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    frame.to_sql("t", db, index=False)
    frame.to_sql("t", db, index=False, if_exists="replace")
    pd.testing.assert_frame_equal(pd.read_sql("SELECT * FROM t", db), frame)


@pytest.mark.filterwarnings("ignore:Cannot disable autocommit")
def test_settings_belong_to_a_connection_and_reach_prepared_statements(db: dbapi.Connection, cursor: dbapi.Cursor) -> None:
    def layout(cursor: dbapi.Cursor) -> pa.DataType:
        cursor.execute("FROM t")
        return cursor.fetch_arrow_table()[0].type

    cursor.adbc_ingest("t", pa.table({"a": ["x"] * 5000}))
    assert layout(cursor) == pa.string()
    with db.cursor() as other:
        other.execute("SET keep_dictionaries = true")
    assert layout(cursor) == pa.dictionary(pa.int32(), pa.string())
    assert db.adbc_connection.get_option("sigla.keep_dictionaries") == "true"
    db.adbc_connection.set_options(**{"sigla.keep_dictionaries": "false", "sigla.string_views": "true"})
    assert layout(cursor) == pa.string_view()
    with db.adbc_clone() as clone, clone.cursor() as other:
        assert layout(other) == pa.string()


def test_database_options(tmp_path: Path) -> None:
    copy = f"COPY (SELECT 1) TO '{tmp_path}/t.csv'"
    with connect() as db, db.cursor() as cursor, pytest.raises(dbapi.Error, match="sigla.file_access"):
        cursor.execute(copy)
    with connect(file_access="true", memory_limit="1MB", spill_limit="0") as db, db.cursor() as cursor:
        cursor.execute(copy)
        assert (tmp_path / "t.csv").exists()
        with pytest.raises(dbapi.Error, match="out of memory"):
            cursor.execute("SELECT count(DISTINCT range * 1000003) FROM range(600000)")
    for name in ("threads", "memory_limit", "nonsense"):
        with pytest.raises(dbapi.Error, match=name):
            connect(**{name: "many"})
    with pytest.warns(Warning, match="autocommit"):
        dbapi.connect(driver=str(DRIVER)).close()


@pytest.mark.parametrize(("sql", "kind", "message"), [
    ("SELECT nope", dbapi.ProgrammingError, r"nope.*line 1, column 8"),
    ("SELECT 1;\nSELECT nope", dbapi.ProgrammingError, r"nope.*line 2, column 8"),
    ("SELECT ?", dbapi.ProgrammingError, "takes 1 parameter"),
    ("BEGIN", dbapi.NotSupportedError, "not supported"),
    ("SELECT name::INTEGER FROM towns", dbapi.DataError, "INTEGER"),
    ("INSERT INTO towns VALUES (1, 'again')", dbapi.IntegrityError, "duplicate"),
])
def test_errors(cursor: dbapi.Cursor, sql: str, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=message):
        cursor.execute(sql)


@pytest.mark.parametrize("sql", [ENDLESS, f"CREATE TABLE t AS {ENDLESS}"])
@pytest.mark.parametrize("through", ["statement", "connection"])
def test_cancelling_stops_one_execution(db: dbapi.Connection, cursor: dbapi.Cursor, sql: str, through: str) -> None:
    with ThreadPoolExecutor() as pool:
        running = pool.submit(cursor.execute, sql)
        while not running.done():
            (cursor if through == "statement" else db).adbc_cancel()
    assert running.exception().status_code == Status.CANCELLED
    assert rows(cursor, "SELECT count(*) FROM towns") == [(2,)]


def test_timeout(db: dbapi.Connection, cursor: dbapi.Cursor) -> None:
    db.adbc_connection.set_options(**{"sigla.timeout": 0.05})
    assert db.adbc_connection.get_option_float("sigla.timeout") == 0.05
    with pytest.raises(dbapi.OperationalError) as caught:
        cursor.execute(ENDLESS)
    assert caught.value.status_code == Status.TIMEOUT


def test_the_c_program(tmp_path: Path) -> None:
    program, headers = tmp_path / "query", Path(manager.__file__).parent
    flags = ["-Wall", "-Wextra", "-Werror", "-isystem", headers, f"-Wl,-rpath,{DRIVER.parent}"]
    subprocess.run(["cc", *flags, CRATE / "examples/query.c", DRIVER, "-o", program], check=True)
    assert subprocess.check_output([program, "SELECT range, 'x' FROM range(20000)"]) == b"2 columns, 20000 rows\n"
    failed = subprocess.run([program, "SELECT nope"], capture_output=True, check=False)
    assert (failed.returncode, b"nope" in failed.stderr) == (1, True)


def test_the_examples_run() -> None:
    page = (CRATE.parents[1] / "docs/adbc.md").read_text()
    examples = "\n".join(re.findall(r"^```pycon\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    examples = examples.replace("target/release/libadbc_driver_sigla.so", str(DRIVER))
    failed, tried = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(examples, {}, "adbc.md", None, 0))
    assert (failed, tried > 0) == (0, True)
