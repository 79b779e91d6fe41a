//! The batch forms of writes, and the limits of a database's settings.

use std::io;
use std::sync::Arc;

use arrow_array::{Decimal128Array, new_null_array};
use arrow_schema::{ArrowError, DataType};
use sigla::{Database, Error, LoadOptions, OutputFormat, TableOptions};

use crate::support::*;

#[test]
fn a_refused_write_leaves_nothing_behind() {
    for segment_rows in [2, 1024] {
        let database = small_segments(segment_rows);
        let rows = |ids: &[i64], s| {
            batch([("id", integers(ids.to_vec())), ("s", strings(vec![s; ids.len()]))])
        };
        create(&database, &["id"], vec![rows(&[1, 2, 3], "old")]);
        assert_fails(database.append("t", [rows(&[7, 8, 9, 2], "new")]), "duplicate key (id = 2)");
        assert_fails(database.append("t", [rows(&[7, 8, 9, 7], "new")]), "duplicate key (id = 7)");
        let null = batch([("id", new_null_array(&DataType::Int64, 1)), ("s", strings(["new"]))]);
        assert_fails(
            database.upsert("t", [rows(&[1, 7], "new"), null]),
            "\"id\" of table \"t\" cannot be NULL",
        );
        assert_fails(database.session().execute("UPDATE t SET id = 3 WHERE id < 3"), "(id = 3)");

        let probe = "SELECT id, s FROM t WHERE id IN (1, 2, 3, 7, 8, 9)";
        assert_eq!(ask(&database, probe), "1 old, 2 old, 3 old");
        assert_eq!(ask(&database, "SELECT count(*), min(s) FROM t [_META_]"), "3 old");
    }
}

#[test]
fn a_failing_source_leaves_nothing_behind() {
    for segment_rows in [2, 1024] {
        let database = small_segments(segment_rows);
        let rows = |first, v| batch([("id", integers(first..first + 5)), ("v", integers([v; 5]))]);
        let failing = |first| [Ok(first), Err(ArrowError::ParseError("torn".into()))];
        create(&database, &["id"], vec![rows(0, 1)]);
        let (schema, options) = (rows(0, 0).schema(), TableOptions::default());

        assert_fails(database.create_table("u", &schema, failing(rows(0, 0)), &options), "torn");
        assert_fails(database.append("t", failing(rows(5, 0))), "torn");
        assert_fails(database.upsert("t", failing(rows(0, 0))), "torn");
        assert_fails(database.update("t", failing(rows(0, 0))), "torn");
        assert_fails(database.delete("t", failing(rows(0, 0).project(&[0]).unwrap())), "torn");
        assert_eq!(database.table_names(), ["t"]);
        assert_eq!(ask(&database, "SELECT count(*), sum(v) FROM t"), "5 5");
    }
}

#[test]
fn a_stream_can_fill_the_table_that_it_reads() {
    let database = small_segments(2);
    create(&database, &[], vec![batch([("n", integers(0..3))])]);
    let stream = database.session().stream("SELECT n + 3 FROM t", Vec::new()).unwrap();
    database.append("t", stream).unwrap();
    assert_eq!(ask(&database, "SELECT n FROM t"), "0, 1, 2, 3, 4, 5");
}

#[test]
fn a_write_says_how_many_rows_it_changed() {
    for segment_rows in [2, 1024] {
        let mut session = small_segments(segment_rows).session();
        for (sql, rows) in [
            ("CREATE TABLE t (id INT PRIMARY KEY, v INT)", None),
            ("INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)", Some(3)),
            ("INSERT OR REPLACE INTO t VALUES (3, 1), (3, 2), (4, 1), (4, 2), (4, 3)", Some(2)),
            ("UPDATE t SET v = 5 WHERE id > 1", Some(3)),
            ("DELETE FROM t WHERE id = 9", Some(0)),
            ("DELETE FROM t WHERE v = 0", Some(1)),
            ("CREATE TABLE u AS SELECT * FROM t", Some(3)),
            ("CREATE TABLE IF NOT EXISTS u AS SELECT * FROM t", Some(0)),
            ("SET exact_csv = true", None),
            ("DROP TABLE u", None),
        ] {
            let result = session.execute(sql).unwrap();
            assert_eq!((result.rows_changed, result.schema.fields().len()), (rows, 0), "{sql}");
        }
        assert_eq!(session.execute("SELECT * FROM t").unwrap().rows_changed, None);
    }
}

#[test]
fn a_key_beyond_its_precision_undoes_the_rows_before_it() {
    let rows = |keys: Vec<i128>, s| {
        let keys = Decimal128Array::from(keys).with_precision_and_scale(2, 0).unwrap();
        batch([("s", strings(vec![s; keys.len()])), ("id", Arc::new(keys))])
    };
    let database = Database::new().unwrap();
    create(&database, &["id"], vec![rows(vec![1], "old")]);
    assert_fails(database.upsert("t", [rows(vec![1, 1, 2, 2, 1000], "new")]), "more digits");
    assert_eq!(ask(&database, "SELECT id, s FROM t WHERE id IN (1, 2)"), "1 old");
}

#[test]
fn rows_keep_their_order_through_appends_of_any_size() {
    let (database, mut random) = (small_segments(2000), fastrand::Rng::with_seed(1));
    create(&database, &[], vec![batch([("n", integers([]))])]);
    let mut rows = 0;
    for _ in 0..60 {
        let more = random.choice([1, 30, 700, 1500]).unwrap();
        database.append("t", [batch([("n", integers(rows..rows + more))])]).unwrap();
        rows += more;
    }
    let result = database.session().execute("SELECT n FROM t").unwrap();
    let all = arrow_select::concat::concat_batches(&result.schema, &result.batches).unwrap();
    assert_eq!(all.columns(), [integers(0..rows)]);
}

#[test]
fn writes_by_key_need_the_key() {
    let database = Database::new().unwrap();
    let rows = batch([("a", integers([1])), ("b", integers([2])), ("v", integers([3]))]);
    create(&database, &[], vec![rows.clone()]);
    assert_fails(database.upsert("t", [rows.clone()]), "has no primary key");
    assert_fails(database.update("t", [rows.clone()]), "has no primary key");
    assert_fails(database.delete("t", [rows.clone()]), "has no primary key");

    database.drop_table("t").unwrap();
    create(&database, &["a", "b"], vec![rows.clone()]);
    let columns = |columns: &[usize]| [rows.project(columns).unwrap()];
    assert_fails(database.update("t", columns(&[0, 2])), "lacks the key column \"b\"");
    assert_fails(database.delete("t", columns(&[0])), "has 2 columns");
    assert_fails(database.delete("t", columns(&[1, 0])), "column \"b\" where");
    assert_fails(database.delete("u", columns(&[0, 1])), "unknown table \"u\"");
    assert_eq!(database.delete("t", columns(&[0, 1])).unwrap(), 1);
}

#[test]
fn settings_out_of_range_are_refused() {
    let builder = Database::builder;
    assert_fails(builder().threads(0).build(), "threads must be from 1 to 1024");
    assert_fails(builder().batch_rows(0).build(), "batch_rows must be from 1");
    assert_fails(builder().segment_rows(1 << 18).build(), "segment_rows must be from 1 to 131072");
    assert_fails(builder().low_cardinality_threshold(1 << 31).build(), "at most 2147483647");
}

#[test]
fn written_batches_load_again() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), batch([("k", strings(["b", "a"]))]));
    for (name, format) in
        [("t.parquet", OutputFormat::PARQUET), ("t.arrow", OutputFormat::ARROW_FILE)]
    {
        let (path, database) = (folder.path().join(name), small_segments(10));
        let file = std::fs::File::create(&path).unwrap();
        format.write(file, &rows.schema(), [rows.clone()]).unwrap();
        database.load("t", &path, &LoadOptions::default()).unwrap();
        assert_eq!(ask(&database, "SELECT k FROM t"), "b, a");
    }
}

#[test]
fn a_failure_to_write_keeps_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let sql = format!("COPY (SELECT 1 AS n) TO '{}/absent/t.csv'", folder.path().display());
    let mut session = small_segments(10).session();
    session.set_file_access(true);
    let outcome = session.execute(&sql);
    let Err(Error::CopyTo { source, .. }) = outcome else { panic!("{outcome:?}") };
    assert_eq!(source.kind(), io::ErrorKind::NotFound);

    let rows = batch([("n", integers(0..10))]);
    for format in [OutputFormat::CSV, OutputFormat::PARQUET, OutputFormat::ARROW_STREAM] {
        let full = io::BufWriter::new(&mut [][..]);
        let outcome = format.write(full, &rows.schema(), [rows.clone()]);
        let Err(Error::Arrow(ArrowError::IoError(_, source))) = outcome else {
            panic!("{outcome:?}")
        };
        assert_eq!(source.kind(), io::ErrorKind::WriteZero);
    }
}

#[test]
fn a_batch_without_rows_has_its_types_checked() {
    let database = small_segments(10);
    create(&database, &[], vec![batch([("n", integers([1]))])]);
    let empty = batch([("n", crate::support::strings([""; 0]))]);
    for before in [0, 100] {
        let batches = [batch([("n", integers(0..before))]), empty.clone()];
        assert_fails(database.append("t", batches), "is BIGINT, but a batch gives it VARCHAR");
    }
}
