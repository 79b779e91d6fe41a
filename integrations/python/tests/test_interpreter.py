"""Threads, signals, forks, panics and exits. What could hang or crash runs in a process of its own."""

import ctypes
import os
import pty
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
import sigla

ENDLESS = "SELECT sum(range % 7) FROM range(1000000000000)"
PRELUDE = f"""
import itertools, os, signal, sys, threading, time
import numpy as np, pyarrow as pa, sigla
db, ENDLESS = sigla.connect(threads=2), {ENDLESS!r}
def press_ctrl_c(after=0.2):
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def run(script: str, stderr: int | None = None) -> str:
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    return subprocess.check_output(command, text=True, stderr=stderr, timeout=120).strip()


@pytest.mark.parametrize("call", [
    "db.sql(ENDLESS).fetchall()",
    "sigla.connect(threads=1).sql(ENDLESS).to_arrow()",
    "repr(db.sql(ENDLESS))",
    "db.sql('CREATE TABLE t AS ' + ENDLESS)",
    "db.explain(ENDLESS, analyze=True)",
    "db.load('t', pa.RecordBatchReader.from_batches(batch.schema, itertools.repeat(batch)))",
    "db.load('t', db.sql(ENDLESS))",
    "db.load('t', pa.RecordBatchReader.from_batches(batch.schema, (time.sleep(60) for _ in 'x')))",
    "r = db.sql(ENDLESS); threading.Thread(target=r.fetchall, daemon=True).start(); time.sleep(0.1); repr(r)",
])
def test_ctrl_c_stops_the_work_and_nothing_else(call: str) -> None:
    assert run(f"""
        batch, unread = pa.record_batch({{"x": [1] * 1000}}), db.sql("SELECT count(*) FROM range(9)")
        try:
            press_ctrl_c()
            {call}
        except KeyboardInterrupt:
            print(db.sql("SHOW TABLES").fetchall(), unread.fetchall())
    """) == "[] [(9,)]"


def test_ctrl_c_stops_a_library_that_reads_a_result() -> None:
    assert "cancelled" in run("""
        reader = pa.RecordBatchReader.from_stream(db.sql(ENDLESS))
        try:
            press_ctrl_c(after=1)
            reader.read_all()
        except pa.ArrowException as error:
            print(error)
    """)


def test_a_handler_that_raises_nothing_stops_nothing() -> None:
    assert run("""
        signal.signal(signal.SIGINT, lambda *_: print(db.sql("SELECT 'handled'").fetchone()[0]))
        press_ctrl_c()
        try:
            sigla.connect(timeout=2).execute(ENDLESS)
        except sigla.CancelledError as error:
            print("timeout" in str(error))
    """) == "handled\nTrue"


@pytest.mark.parametrize("sql", [ENDLESS, f"CREATE TABLE t AS {ENDLESS}"])
def test_other_threads_run_meanwhile_and_can_interrupt(db: sigla.Connection, sql: str) -> None:
    with ThreadPoolExecutor() as pool:
        running = pool.submit(db.execute, sql)
        time.sleep(0.1)
        assert db.sql("SELECT 1").fetchone() == (1,)
        while not running.done():
            db.interrupt()
    assert isinstance(running.exception(), sigla.CancelledError)
    assert db.sql("SELECT 2").fetchone() == (2,)


@pytest.mark.parametrize("close", [
    "threading.Timer(0.5, result.close).start()",
    "threading.Timer(0.5, db.close).start()",
    "signal.signal(signal.SIGINT, lambda *_: result.close()); press_ctrl_c(0.5)",
    "signal.signal(signal.SIGINT, lambda *_: result.fetchone()); press_ctrl_c(0.5)",
])
def test_a_result_that_is_being_read_blocks_nobody(close: str) -> None:
    assert run(f"""
        result = db.sql(ENDLESS)
        try:
            {close}
            result.fetchall()
        except (sigla.CancelledError, sigla.InterfaceError):
            print("stopped")
    """) == "stopped"


def test_a_thread_that_fetches_starves_no_other_reader() -> None:
    assert run("""
        result, is_done = db.sql("FROM range(1000000000000)"), False
        def fetch():
            while not is_done:
                result.fetchmany(20000)
        threading.Thread(target=fetch).start()
        time.sleep(0.1)
        is_done = all(result.fetchone() and result.to_arrow_reader().read_next_batch() for _ in range(5))
        print(is_done)
    """) == "True"


def test_threads_share_a_connection_and_a_result(db: sigla.Connection) -> None:
    db.sql("CREATE TABLE t (id BIGINT PRIMARY KEY)")
    db.register("f", pa.table({"x": [0]}))
    shared = db.sql("FROM range(20000)")

    def work(number: int) -> list[tuple[int]]:
        db.sql("INSERT INTO t VALUES (?)", [number])
        db.register("f", pa.table({"x": [number]}))
        assert (db.lookup("t", number), db.sql("SELECT count(*) FROM f").fetchone()) == ((number,), (1,))
        return shared.fetchmany(500)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(x for rows in pool.map(work, range(40)) for (x,) in rows) == list(range(20000))


def test_a_running_query_is_dropped_with_the_last_hold_on_numpy_memory() -> None:
    assert run("""
        for _ in range(30):
            db.register("t", pa.table({"x": pa.chunked_array(np.arange(10000) for _ in range(50))}))
            result = db.sql("SELECT x::VARCHAR FROM t")
            db.unregister("t")
            reader = result.to_arrow_reader()
            reader.read_next_batch()
            del result, reader
        print("done")
    """) == "done"


def test_a_forked_child_is_refused_the_parents_database_and_makes_its_own() -> None:
    assert run("""
        started = db.sql("FROM range(1000000000000)")
        started.fetchone()
        threading.Thread(target=db.execute, args=(ENDLESS,), daemon=True).start()
        if (child := os.fork()) == 0:
            for call in (lambda: db.sql("SELECT 1"), lambda: db.lookup("t", 1), started.fetchone):
                try:
                    call()
                except sigla.InterfaceError as error:
                    print("forked" in str(error))
            db.close()
            del db, started, call
            print(sigla.connect(threads=2).sql("SELECT count(DISTINCT range) FROM range(300000)").fetchone())
            sys.exit()
        print(os.waitpid(child, 0)[1], started.fetchone())
    """).split("\n") == ["True", "True", "True", "(300000,)", "0 (1,)"]


def test_the_interpreter_exits_under_running_queries() -> None:
    assert run("""
        db.register("t", pa.table({"x": np.arange(1000000)}))
        unread = db.sql("FROM t")
        for sql in (ENDLESS, "CREATE TABLE u AS " + ENDLESS):
            threading.Thread(target=db.execute, args=(sql,), daemon=True).start()
        time.sleep(0.2)
        print(unread.fetchone())
    """) == "(0,)"


def test_a_panic_is_an_exception(db: sigla.Connection) -> None:
    """Arrow's reader panics if a stream fails and gives no message."""
    capsule = pa.table({"x": [1]}).__arrow_c_stream__()
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    callbacks = (ctypes.c_void_p * 4).from_address(pointer(capsule, b"arrow_array_stream"))
    get_next = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda *_: 5)
    callbacks[1] = ctypes.cast(get_next, ctypes.c_void_p)

    class Silent:
        def __arrow_c_stream__(self) -> object:
            return capsule

    with pytest.raises(sigla.InternalError, match="panicked"):
        db.load("t", Silent())
    assert db.sql("SHOW TABLES").fetchall() == []


def test_long_work_shows_progress_only_at_a_terminal() -> None:
    script = """
        try:
            sigla.connect(threads=1, timeout=3).execute(ENDLESS)
        except sigla.CancelledError:
            print("stopped")
    """
    terminal, child = pty.openpty()
    assert run(script, stderr=child) == run(script, stderr=subprocess.STDOUT) == "stopped"
    os.set_blocking(terminal, False)
    shown = os.read(terminal, 1 << 16).decode()
    assert "sigla: 2 s" in shown
    assert shown.split("\r")[-2].isspace()
