//! The life of a global dictionary.

use arrow_schema::DataType;
use sigla::{Database, TableOptions};

use crate::support::*;

const GROUPS: &str = "SELECT s, count(*) FROM t GROUP BY s ORDER BY s";
const DICT_MERGE: &str = "SELECT dict_merge(s) FROM t [_META_]";

fn is_encoded(database: &Database) -> bool {
    run(&mut database.session(), &format!("EXPLAIN {GROUPS}")).contains("Decode")
}

fn size(database: &Database) -> String {
    let shown = database.session().execute("SHOW DICTIONARIES").unwrap();
    cells(&shown.batches).first().map_or("none".to_owned(), |row| row[2].clone())
}

#[test]
fn a_new_value_is_there_for_the_next_query() {
    for cache_bytes in [0, 1 << 20] {
        let builder = Database::builder().segment_rows(2).dictionary_cache_bytes(cache_bytes);
        let database = builder.build().unwrap();
        create(&database, &[], vec![batch([("s", strings(["m", "n", "m"]))])]);
        assert_eq!(ask(&database, GROUPS), "m 2, n 1");
        database.append("t", [batch([("s", strings(["a"]))])]).unwrap();
        assert_eq!(ask(&database, GROUPS), "a 1, m 2, n 1");
        database.append("t", [batch([("s", strings(["z", "a", "n"]))])]).unwrap();
        assert_eq!(ask(&database, GROUPS), "a 2, m 2, n 2, z 1");
        assert!(is_encoded(&database));
        assert_eq!(database.cached_dictionary_bytes() > 0, cache_bytes > 0);
    }
}

#[test]
fn the_cache_keeps_to_its_budget_and_forgets_dropped_tables() {
    let database = Database::builder().dictionary_cache_bytes(4000).build().unwrap();
    let column = || strings((0..100).map(|value| value.to_string()));
    let rows = batch([("a", column()), ("b", column()), ("c", column()), ("d", column())]);
    create(&database, &[], vec![rows]);
    for column in ["a", "b", "c", "d", "a"] {
        assert_eq!(ask(&database, &format!("SELECT count(DISTINCT {column}) FROM t")), "100");
        assert!((1..=4000).contains(&database.cached_dictionary_bytes()));
    }
    database.drop_table("t").unwrap();
    assert_eq!(database.cached_dictionary_bytes(), 0);
}

#[test]
fn compaction_drops_deleted_values() {
    let database = small_segments(4);
    let values = ["a", "b", "c", "d", "w", "x", "y", "z"];
    create(&database, &["id"], vec![batch([("id", integers(0..8)), ("s", strings(values))])]);
    run(&mut database.session(), "DELETE FROM t WHERE s = 'a'");
    assert_eq!(ask(&database, "SELECT min(s), count(DISTINCT s) FROM t"), "b 7");
    assert_eq!(ask(&database, "SELECT min(s), count(*) FROM t [_META_]"), "b 7");
    assert_eq!(size(&database), "8");
    database.compact("t").unwrap();
    assert_eq!(ask(&database, "SELECT min(s), count(*) FROM t [_META_]"), "b 7");
    assert_eq!(size(&database), "7");
}

#[test]
fn rewriting_rows_again_and_again_does_not_grow_the_dictionary() {
    let database = small_segments(16);
    let rows = |id: i64| batch([("id", integers([id % 40])), ("s", strings([id.to_string()]))]);
    create(&database, &["id"], vec![rows(0)]);
    for id in 1..1000 {
        database.upsert("t", [rows(id)]).unwrap();
        assert!(size(&database).parse::<usize>().unwrap() <= 2 * 40 + 16);
    }
}

#[test]
fn a_column_that_outgrows_a_limit_carries_on_as_plain_strings() {
    let builder = || Database::builder().segment_rows(2);
    let long = "z".repeat(500);
    for (builder, limit) in [
        (builder().low_cardinality_threshold(3), "low_cardinality_threshold"),
        (builder().max_dictionary_bytes(400), "max_dictionary_bytes"),
    ] {
        let database = builder.build().unwrap();
        create(&database, &[], vec![batch([("s", strings(["a", "b", "c"]))])]);
        let prepared = database.session().prepare(GROUPS).unwrap();
        assert_eq!(text(prepared.execute(&[])), "a 1, b 1, c 1");
        assert!(is_encoded(&database));

        database.append("t", [batch([("s", strings([&long, "a", "a"]))])]).unwrap();
        let groups = format!("a 3, b 1, c 1, {long} 1");
        assert_eq!(text(prepared.execute(&[])), groups);
        assert!(!is_encoded(&database));
        assert_eq!(size(&database), "none");
        assert_fails(database.session().execute(DICT_MERGE), limit);

        run(&mut database.session(), &format!("SET {limit} = 10000"));
        assert!(is_encoded(&database));
        assert_eq!(text(prepared.execute(&[])), groups);
    }
}

#[test]
fn an_option_forbids_a_global_dictionary() {
    let (database, rows) = (Database::new().unwrap(), batch([("s", strings(["b", "a", "b"]))]));
    let options = TableOptions::default().no_global_dictionary(["S"]);
    database.create_table("t", &rows.schema(), [rows], &options).unwrap();
    assert_eq!(ask(&database, GROUPS), "a 1, b 2");
    assert!(!is_encoded(&database));
    assert_fails(database.session().execute(DICT_MERGE), "an option forbids one");
}

#[test]
fn results_keep_dictionaries_only_on_request() {
    let database = Database::new().unwrap();
    create(&database, &[], vec![batch([("s", strings(["b", "a", "b"]))])]);
    let keyed = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8View.into());
    for (keep, data_type) in [(false, DataType::Utf8View), (true, keyed)] {
        let mut session = database.session();
        session.set("keep_dictionaries", keep).unwrap();
        let result = session.execute(GROUPS).unwrap();
        assert_eq!(*result.schema.field(0).data_type(), data_type);
        assert_eq!(cells(&result.batches), [["a", "1"], ["b", "2"]]);
    }
}

#[test]
fn too_few_repeats_are_named_as_the_cause() {
    let database = Database::new().unwrap();
    create(&database, &[], vec![batch([("s", strings((0..70_000).map(|n| n.to_string())))])]);
    let (mut session, name) = (database.session(), "low_cardinality_threshold");
    let shown = session.setting(name).unwrap();
    session.set(name, shown.clone()).unwrap();
    assert_fails(session.execute(DICT_MERGE), "over 65535 values and repeats them too seldom");
    session.set(name, 70_000).unwrap();
    assert!(session.execute(DICT_MERGE).is_ok());
    session.set(name, shown).unwrap();
    assert_fails(session.execute(DICT_MERGE), "too seldom");
}
