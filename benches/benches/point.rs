//! Reads and writes by primary key: `cargo bench --bench point [-- ROWS... GROUP...]`.
//!
//! Keys are random and not dense. Beside SQLite in memory, each lookup reads an integer, a float and
//! two strings; beside a `HashMap`, one of the strings. [`GROUPS`] names what can be run alone.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use arrow_array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use rusqlite::{Connection, ToSql};
use sigla::{Database, Row, Scalar, Session, TableOptions, ValueRef};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SELECT: &str = "SELECT next, score, city, name FROM t WHERE";
const ROUNDS: usize = 9;
const LOOKUPS: usize = 200_000;
/// The keys of an `IN` list.
const LIST: usize = 100;

/// Each takes the size of the table, and the rows to visit.
type Group = fn(usize, &[usize]);
const GROUPS: [(&str, Group); 7] = [
    ("sqlite", integer_keys),
    ("string", |rows, members| wide_keys(Key::Text, rows, &members[..LOOKUPS])),
    ("pair", |rows, members| wide_keys(Key::Pair, rows, &members[..LOOKUPS])),
    ("hashmap", beside_a_map),
    ("upsert", |rows, members| upserts(rows, &members[..LOOKUPS])),
    ("threads", threads),
    ("load", |rows, _| loads(rows)),
];

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Integer,
    Text,
    Pair,
}

/// A different, random-looking key for each row. Each step can be undone, so none collide.
fn id(row: usize) -> i64 {
    let mixed = (row as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ (mixed >> 31)).wrapping_mul(0xBF58_476D_1CE4_E5B9) as i64
}

fn text_id(row: usize) -> String {
    format!("user-{:016x}", id(row))
}

/// The row to visit after `row`, on a walk that no prefetcher can follow.
///
/// Where 2 and 5 are the only factors of `rows`, these constants make the walk reach every row.
fn next(row: usize, rows: usize) -> usize {
    (row * 2_654_435_761 + 12_347) % rows
}

fn values(row: usize, rows: usize) -> (i64, f64, String, String) {
    let city = format!("city {}", id(row).rem_euclid(200));
    (id(next(row, rows)), row as f64 / 4.0, city, format!("customer number {row}"))
}

fn batch(key: Key, members: &[usize], rows: usize) -> RecordBatch {
    let values: Vec<_> = members.iter().map(|row| values(*row, rows)).collect();
    let members = members.iter().copied();
    let ids: ArrayRef = match key {
        Key::Text => Arc::new(StringArray::from_iter_values(members.clone().map(text_id))),
        _ => Arc::new(Int64Array::from_iter_values(members.clone().map(id))),
    };
    RecordBatch::try_from_iter([
        ("id", ids),
        ("part", Arc::new(Int32Array::from_iter_values(members.map(|row| row as i32 % 7)))),
        ("next", Arc::new(Int64Array::from_iter_values(values.iter().map(|v| v.0)))),
        ("score", Arc::new(Float64Array::from_iter_values(values.iter().map(|v| v.1)))),
        ("city", Arc::new(StringArray::from_iter_values(values.iter().map(|v| &v.2)))),
        ("name", Arc::new(StringArray::from_iter_values(values.iter().map(|v| &v.3)))),
    ])
    .unwrap()
}

fn sigla(key: Key, rows: usize) -> Database {
    let all: Vec<_> = (0..rows).collect();
    let batches = all.chunks(1 << 16).map(|members| batch(key, members, rows));
    let columns = if key == Key::Pair { &["id", "part"][..] } else { &["id"] };
    let options = TableOptions::default().primary_key(columns.iter().copied());
    let database = Database::new().unwrap();
    database.create_table("t", &batch(key, &[], rows).schema(), batches, &options).unwrap();
    database
}

/// The table is clustered by its key, and filled in that order, which is SQLite's best case.
fn sqlite(key: Key, rows: usize) -> Connection {
    let columns = "part INTEGER, next INTEGER, score REAL, city TEXT, name TEXT";
    let table = match key {
        Key::Integer => format!("(id INTEGER PRIMARY KEY, {columns})"),
        Key::Text => format!("(id TEXT PRIMARY KEY, {columns}) WITHOUT ROWID"),
        Key::Pair => format!("(id INTEGER, {columns}, PRIMARY KEY (id, part)) WITHOUT ROWID"),
    };
    let connection = Connection::open_in_memory().unwrap();
    connection.execute_batch(&format!("CREATE TABLE t {table}; BEGIN")).unwrap();
    let mut insert = connection.prepare("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)").unwrap();
    let mut order: Vec<_> = (0..rows).collect();
    order.sort_unstable_by_key(|row| if key == Key::Text { id(*row) ^ i64::MIN } else { id(*row) });
    for row in order {
        let (next, score, city, name) = values(row, rows);
        let id: &dyn ToSql = if key == Key::Text { &text_id(row) } else { &id(row) };
        insert.execute((id, row as i32 % 7, next, score, city, name)).unwrap();
    }
    drop(insert);
    connection.execute_batch("COMMIT").unwrap();
    connection
}

/// Reads all the values, and gives the first.
fn read(found: sigla::Result<bool>, row: &Row) -> i64 {
    assert!(found.unwrap());
    black_box((row.get(1), row.get(2), row.get(3)));
    row.get(0).and_then(ValueRef::as_integer).unwrap() as i64
}

fn read_sqlite(row: &rusqlite::Row<'_>) -> rusqlite::Result<i64> {
    black_box((row.get_ref(1)?, row.get_ref(2)?, row.get_ref(3)?));
    row.get(0)
}

fn nanoseconds_each<T, R>(items: &[T], mut work: impl FnMut(&T) -> R) -> f64 {
    let start = Instant::now();
    items.iter().for_each(|item| drop(black_box(work(item))));
    start.elapsed().as_nanos() as f64 / items.len() as f64
}

/// Prints the round with the median ratio. Each round times both sides, one after the other, so
/// that a machine whose speed drifts treats them alike.
fn report<T>(what: &str, peer: &str, items: &[T], round: impl FnMut(&[T]) -> (f64, f64)) {
    let mut rounds: Vec<_> = items.chunks_exact(items.len() / ROUNDS).map(round).collect();
    rounds.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    let (ours, theirs) = rounds[ROUNDS / 2];
    println!(
        "  {what:<34} {ours:>8.0} ns   {peer:<10} {theirs:>8.0} ns   {:>5.2}x   {:>5.2} of its time",
        theirs / ours,
        ours / theirs
    );
}

fn compare<T, A, B>(
    what: &str,
    items: &[T],
    mut ours: impl FnMut(&T) -> A,
    mut theirs: impl FnMut(&T) -> B,
) {
    report(what, "SQLite", items, |items| {
        (nanoseconds_each(items, &mut ours), nanoseconds_each(items, &mut theirs))
    });
}

fn integer_keys(rows: usize, members: &[usize]) {
    let (database, connection) = (sigla(Key::Integer, rows), sqlite(Key::Integer, rows));
    let (mut session, mut row) = (database.session(), Row::new());
    let ids: Vec<_> = members.iter().map(|row| id(*row)).collect();
    let query = format!("{SELECT} id = ?");
    let (ours, mut theirs) =
        (session.prepare(&query).unwrap(), connection.prepare(&query).unwrap());
    let get = |id: i64, row: &mut Row| read(ours.query_row(&[id.into()], row), row);
    let mut get_sqlite = |id: i64| theirs.query_row([id], read_sqlite).unwrap();
    assert!(ids[..100].iter().all(|id| get(*id, &mut row) == get_sqlite(*id)));

    let lookup = database.lookup("t", &["next", "score", "city", "name"]).unwrap();
    compare(
        "direct call",
        &ids,
        |id| read(lookup.get(&[(*id).into()], &mut row), &row),
        |id| get_sqlite(*id),
    );
    compare("prepared", &ids, |id| get(*id, &mut row), |id| get_sqlite(*id));
    let (mut our_id, mut their_id) = (ids[0], ids[0]);
    compare(
        "prepared, key from the last row",
        &ids,
        |_| our_id = get(our_id, &mut row),
        |_| their_id = get_sqlite(their_id),
    );
    assert_eq!(our_id, their_id);

    let texts: Vec<_> = ids.iter().step_by(20).map(|id| format!("{SELECT} id = {id}")).collect();
    let ask =
        |session: &mut Session, sql: &str| assert_eq!(session.execute(sql).unwrap().num_rows(), 1);
    let ask_sqlite = |sql: &String| connection.query_row(sql, [], read_sqlite).unwrap();
    compare("SQL text", &texts, |sql| ask(&mut session, sql), ask_sqlite);
    compare(
        "SQL text, new to the session",
        &texts,
        |sql| ask(&mut database.session(), sql),
        ask_sqlite,
    );

    print_index(&database, rows);
}

fn print_index(database: &Database, rows: usize) {
    let bytes = database.index_bytes("t").unwrap() as f64 / rows as f64;
    println!("  index: {bytes:.1} bytes for each key");
}

/// The map has only the three columns that are read, and hashbrown's fast hash. It either copies its
/// string out, as sigla does, or only lends it, and then never reads its bytes.
fn beside_a_map(rows: usize, members: &[usize]) {
    let (database, mut row, mut text) = (sigla(Key::Integer, rows), Row::new(), String::new());
    let ids: Vec<_> = members[..3 * LOOKUPS].iter().map(|row| id(*row)).collect();
    for column in ["city", "name"] {
        println!("  next, score and {column}");
        let entry = |row| {
            let (next, score, city, name) = values(row, rows);
            (id(row), (next, score, if column == "city" { city } else { name }))
        };
        let map: HashMap<_, _, hashbrown::DefaultHashBuilder> = (0..rows).map(entry).collect();
        let mut copy = |id: &i64| {
            let (next, score, string) = &map[id];
            text.clone_from(string);
            black_box((*score, &text));
            *next
        };
        let lend = |id: &i64| {
            let (next, score, string) = &map[id];
            (*next, *score, string.as_str())
        };

        let select = format!("SELECT next, score, {column} FROM t WHERE id");
        let one = database.session().prepare(&format!("{select} = ?")).unwrap();
        let mut get = |id: &i64| read(one.query_row(&[(*id).into()], &mut row), &row);
        report("prepared", "map copies", &ids, |ids| {
            (nanoseconds_each(ids, &mut get), nanoseconds_each(ids, &mut copy))
        });
        report("prepared", "map lends", &ids, |ids| {
            (nanoseconds_each(ids, &mut get), nanoseconds_each(ids, lend))
        });
        let (mut our_id, mut their_id) = (ids[0], ids[0]);
        report("prepared, key from the last row", "map lends", &ids, |ids| {
            let ours = nanoseconds_each(ids, |_| our_id = get(&our_id));
            (ours, nanoseconds_each(ids, |_| their_id = black_box(lend(&their_id)).0))
        });
        assert_eq!(our_id, their_id);

        let list = format!("{select} IN ({})", ["?"; LIST].join(", "));
        let (list, mut keys) = (database.session().prepare(&list).unwrap(), Vec::new());
        let mut get_all = |ids: &[i64]| {
            let each_list = nanoseconds_each(ids.as_chunks::<LIST>().0, |ids| {
                keys.clear();
                keys.extend(ids.iter().map(|id| Scalar::from(*id)));
                assert!(list.execute(&keys).unwrap().num_rows() > 0);
            });
            each_list / LIST as f64
        };
        let what = &format!("each key of an IN of {LIST}");
        report(what, "map copies", &ids, |ids| (get_all(ids), nanoseconds_each(ids, &mut copy)));
        report(what, "map lends", &ids, |ids| (get_all(ids), nanoseconds_each(ids, lend)));
    }
    print_index(&database, rows);
}

/// Each side has a table of its own, so that they seal and compact alike. Making their rows is not timed.
fn upserts(rows: usize, members: &[usize]) {
    /// So few rows are made at a time that they are still in the cache when they are written.
    const FRESH: usize = 32;
    let (ours, theirs) = (sigla(Key::Integer, rows), sigla(Key::Integer, rows));
    let insert = "INSERT OR REPLACE INTO t VALUES (?, ?, ?, ?, ?, ?)";
    let insert = ours.session().prepare(insert).unwrap();
    let scalars = |row: &usize| -> [Scalar; 6] {
        let ((next, score, city, name), part) = (values(*row, rows), *row as i32 % 7);
        [id(*row).into(), part.into(), next.into(), score.into(), city.into(), name.into()]
    };
    let prepared = |members: &[usize]| {
        let values: Vec<_> = members.iter().map(scalars).collect();
        nanoseconds_each(&values, |values| insert.execute(values).unwrap())
    };
    let direct = |members: &[usize]| {
        let batches: Vec<_> =
            members.iter().map(|row| batch(Key::Integer, &[*row], rows)).collect();
        nanoseconds_each(&batches, |batch| theirs.upsert("t", [batch.clone()]).unwrap())
    };
    report("prepared upsert", "direct", members, |members| {
        let mean = |write: &dyn Fn(&[usize]) -> f64| {
            members.chunks_exact(FRESH).map(write).sum::<f64>() / (members.len() / FRESH) as f64
        };
        (mean(&prepared), mean(&direct))
    });
}

/// What the index adds to a load.
fn loads(rows: usize) {
    let all: Vec<_> = (0..rows).collect();
    for (what, key) in [("integer", Key::Integer), ("string", Key::Text)] {
        let batches: Vec<_> = all.chunks(1 << 16).map(|part| batch(key, part, rows)).collect();
        let load = |options: &TableOptions| {
            let database = Database::new().unwrap();
            let start = Instant::now();
            database.create_table("t", &batches[0].schema(), batches.clone(), options).unwrap();
            start.elapsed().as_nanos() as f64 / rows as f64
        };
        let keyed = load(&TableOptions::default().primary_key(["id"]));
        let plain = load(&TableOptions::default());
        println!("  load, {what} key: {keyed:.0} ns a row, and {plain:.0} ns with no primary key");
    }
}

fn threads(rows: usize, members: &[usize]) {
    let (database, mut row) = (sigla(Key::Integer, rows), Row::new());
    let ids: Vec<_> = members.iter().map(|row| id(*row)).collect();
    let query = database.session().prepare(&format!("{SELECT} id = ?")).unwrap();
    let get = |id: i64, row: &mut Row| read(query.query_row(&[id.into()], row), row);
    let reader = |ids: &[i64]| {
        let mut row = Row::new();
        nanoseconds_each(ids, |id| get(*id, &mut row))
    };
    report("prepared, two readers", "one reader", &ids, |ids| {
        let (first, second) = ids.split_at(ids.len() / 2);
        let slower = thread::scope(|scope| {
            let other = scope.spawn(|| reader(second));
            reader(first).max(other.join().unwrap())
        });
        (slower / 2.0, reader(ids))
    });

    under_a_writer(&database, rows, || percentiles(&ids, |id| get(id, &mut row)));
}

/// The median, 99th and 99.9th percentile of single lookups, with the clock's own time.
fn percentiles(ids: &[i64], mut get: impl FnMut(i64) -> i64) -> [u128; 3] {
    let timed = |id: &i64| {
        let start = Instant::now();
        black_box(get(*id));
        start.elapsed().as_nanos()
    };
    let mut times: Vec<_> = ids.iter().map(timed).collect();
    times.sort_unstable();
    [500, 990, 999].map(|rank| times[times.len() * rank / 1000])
}

fn under_a_writer(database: &Database, rows: usize, mut measure: impl FnMut() -> [u128; 3]) {
    println!("  p50, p99, p99.9 alone: {:?} ns", measure());
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let (mut random, start, mut writes) =
                (fastrand::Rng::with_seed(2), Instant::now(), 0.0);
            while !is_done.load(Ordering::Relaxed) {
                database.upsert("t", [batch(Key::Integer, &[random.usize(..rows)], rows)]).unwrap();
                writes += 1.0;
            }
            writes / start.elapsed().as_secs_f64()
        });
        let times = measure();
        is_done.store(true, Ordering::Relaxed);
        let rate = writer.join().unwrap();
        println!("  p50, p99, p99.9 beside {rate:.0} one-row upserts a second: {times:?} ns");
    });
}

fn wide_keys(key: Key, rows: usize, members: &[usize]) {
    let (database, connection, mut row) = (sigla(key, rows), sqlite(key, rows), Row::new());
    let query = format!("{SELECT} id = ?{}", if key == Key::Pair { " AND part = ?" } else { "" });
    let ours = database.session().prepare(&query).unwrap();
    let mut theirs = connection.prepare(&query).unwrap();
    if key == Key::Text {
        let keys: Vec<_> = members.iter().map(|row| [Scalar::from(text_id(*row))]).collect();

        let text = |key: &[Scalar; 1]| {
            theirs.query_row([ValueRef::from(&key[0]).as_str()], read_sqlite).unwrap()
        };
        compare(
            "prepared, string key",
            &keys,
            |key| read(ours.query_row(key, &mut row), &row),
            text,
        );
    } else {
        let keys: Vec<_> = members.iter().map(|row| (id(*row), *row as i32 % 7)).collect();
        let ours = |(id, part): &(i64, i32)| {
            read(ours.query_row(&[(*id).into(), (*part).into()], &mut row), &row)
        };
        compare("prepared, (BIGINT, INTEGER) key", &keys, ours, |key| {
            theirs.query_row(*key, read_sqlite).unwrap()
        });
    }
    print_index(&database, rows);
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let (sizes, names): (Vec<_>, Vec<_>) =
        arguments.iter().partition(|it| it.parse::<usize>().is_ok());
    let known = GROUPS.map(|(name, _)| name);
    assert!(names.iter().all(|name| known.contains(&name.as_str())), "the groups are {known:?}");
    let sizes: Vec<usize> = sizes.iter().flat_map(|size| size.parse()).collect();
    for rows in if sizes.is_empty() { vec![100_000, 5_000_000] } else { sizes } {
        println!("{rows} rows");
        let mut random = fastrand::Rng::with_seed(1);
        let members: Vec<_> = (0..ROUNDS * LOOKUPS).map(|_| random.usize(..rows)).collect();
        for (name, group) in GROUPS {
            if names.is_empty() || names.iter().any(|wanted| *wanted == name) {
                group(rows, &members);
            }
        }
    }
}
