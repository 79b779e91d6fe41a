//! A host's streams in, and streams of results out.

use std::iter;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringViewArray};
use arrow_schema::ArrowError;
use itertools::Itertools;
use sigla::{Database, Input, ResultStream};

use crate::support::{ask, assert_fails, batch, create, integers, keyed, rows_text, strings};

fn input(batches: &[RecordBatch]) -> Input {
    Input::new("t", &batches[0].schema(), batches.to_vec()).unwrap()
}

fn read(stream: sigla::Result<ResultStream>) -> sigla::Result<String> {
    Ok(rows_text(&stream?.collect::<sigla::Result<Vec<_>>>()?))
}

/// Batches of `k`, whose dictionary `values` chooses for each, and `n`.
fn batches(values: impl Fn(usize) -> ArrayRef) -> Vec<RecordBatch> {
    let random = &mut fastrand::Rng::with_seed(1);
    let mut one = |number: usize| {
        let (values, rows) = (values(number), [0, 1, 700, 9000][number % 4]);
        let mut key = || (random.u8(..) > 20).then(|| random.i32(0..values.len() as i32));
        let k = keyed(&values, iter::repeat_with(&mut key).take(rows));
        batch([("k", k), ("n", integers((0..rows as i64).map(|row| row * number as i64 % 1001)))])
    };
    (0..16).map(&mut one).collect()
}

const QUERIES: [&str; 9] = [
    // These need the rows more than once.
    "WITH RECURSIVE r(m) AS (SELECT 0 UNION SELECT n + 1 FROM r JOIN t ON n = m AND m < 4) SELECT max(m) FROM r",
    "SELECT count(*) FROM t WHERE (SELECT count(*) FROM (VALUES (5), (500)) v(m) WHERE m < n) = 1",
    "SELECT k, count(*), sum(n), count(DISTINCT n) FROM t GROUP BY k ORDER BY k",
    "SELECT upper(substr(k, 2, 1)), n % 3, min(k), max(k) FROM t GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT count(*), count(DISTINCT k) FROM t WHERE k LIKE '%1%' OR k IS NULL",
    "SELECT k, n FROM t WHERE k >= 'v2' ORDER BY k DESC, n LIMIT 40 OFFSET 3",
    "SELECT k, n FROM t WHERE n < 3 ORDER BY k NULLS FIRST, n",
    "SELECT k, count(*) FROM t JOIN (VALUES ('v1'), ('v17'), ('x')) v(w) ON k = w GROUP BY 1 ORDER BY 1",
    "SELECT w, count(k) FROM (VALUES ('v1'), ('x')) v(w) LEFT JOIN t ON k = w GROUP BY 1 ORDER BY 1",
];

#[test]
fn inputs_answer_as_tables_do() {
    let sorted = strings((0..30).map(|value| format!("v{value}")).sorted());
    let drifting =
        |number: usize| strings((0..5 + 30 * number).rev().map(|v| format!("v{}", v / 2)));
    let (shared, own) = (batches(|_| sorted.clone()), batches(drifting));
    let unsorted = batches(|number| strings((number..20).map(|value| format!("v{value}"))));
    let same_buffers = batches(|number| sorted.slice(number % 3, 9 + number / 8));
    // The last two thresholds are passed while the input is read.
    let cases = [
        (&shared, false, 999),
        (&shared, true, 999),
        (&unsorted, true, 999),
        (&same_buffers, false, 999),
        (&own, false, 999),
        (&own, false, 100),
        (&shared, false, 10),
    ];
    for (batches, is_declared, threshold) in cases {
        let loaded = Database::new().unwrap();
        create(&loaded, &[], batches.clone());
        let database = Database::builder().threads(3).low_cardinality_threshold(threshold);
        let session = database.build().unwrap().session();
        for query in QUERIES {
            let mut input = input(batches);
            if is_declared {
                input = input.global_dictionary("k", sorted.clone()).unwrap();
            }
            assert_eq!(
                read(session.stream(query, vec![input])).unwrap(),
                ask(&loaded, query),
                "{query}"
            );
        }
    }
}

#[test]
fn inputs_are_grouped_on_codes() {
    let mut session = Database::new().unwrap().session();
    session.set_profiling(true);
    let batches = batches(|number| strings((0..20).map(|value| format!("v{}", value + number))));
    let mut stream = session.stream("SELECT DISTINCT k FROM t", vec![input(&batches)]).unwrap();
    assert_eq!(stream.by_ref().map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 34);
    let profile = stream.profile().unwrap().to_string();
    assert!(profile.contains("k:dict") && !profile.contains("hash"), "{profile}");
}

#[test]
fn a_faulty_input_fails_its_query() {
    let session = Database::new().unwrap().session();
    let good = batch([("k", keyed(&strings(["a", "b"]), [Some(1)]))]);
    let ask = |query, input| read(session.stream(query, vec![input]));

    let broken = [Ok(good.clone()), Err(ArrowError::ComputeError("disk on fire".into()))];
    let broken = Input::new("t", &good.schema(), broken).unwrap();
    assert_fails(ask("SELECT count(k) FROM t", broken), "disk on fire");
    let retyped = input(&[good.clone(), batch([("k", integers([1]))])]);
    assert_fails(ask("SELECT count(k) FROM t", retyped), "\"k\"");

    let good = || input(std::slice::from_ref(&good));
    let lacking = good().global_dictionary("k", strings(["a"])).unwrap();
    assert_fails(ask("SELECT min(k) FROM t", lacking), "declared dictionary lacks");
    assert_fails(ask("SELECT * FROM t a, t b", good()), "only once");
    assert_fails(session.stream("SELECT 1", vec![good(), good()]), "two inputs");
    assert_fails(session.stream("DROP TABLE IF EXISTS t", Vec::new()), "only a query");
}

#[test]
fn an_endless_input_is_read_only_as_far_as_the_result() {
    let session = Database::builder().threads(2).batch_rows(100).build().unwrap().session();
    let asked = Arc::new(AtomicUsize::new(0));
    let endless = || {
        let (rows, asked) = (batch([("n", integers(0..1000))]), asked.clone());
        let schema = rows.schema();
        let batches = iter::repeat(rows).inspect(move |_| _ = asked.fetch_add(1, Relaxed));
        vec![Input::new("t", &schema, batches).unwrap()]
    };
    assert_eq!(
        read(session.stream("SELECT n FROM t WHERE n = 7 LIMIT 3", endless())).unwrap(),
        "7, 7, 7"
    );
    assert!(asked.swap(0, Relaxed) < 10);

    let stream = session.stream("SELECT n + 1 FROM t", endless()).unwrap();
    assert_eq!(asked.load(Relaxed), 0);
    assert!(stream.take(25).all(|batch| batch.unwrap().num_rows() == 100));
    assert!(asked.load(Relaxed) < 10);
    assert_eq!(Arc::strong_count(&asked), 1, "a dropped stream lets go of its inputs");
}

#[test]
fn a_small_result_has_a_small_dictionary() {
    let database = Database::new().unwrap();
    let k = strings((0..20_000).map(|value| format!("a rather long value, number {value}")));
    create(&database, &[], vec![batch([("k", k), ("n", integers(0..20_000))])]);
    let mut session = database.session();
    for keep in [true, false] {
        session.set("keep_dictionaries", keep).unwrap();
        let query = "SELECT DISTINCT k FROM t WHERE n < 3";
        let result = session.stream(query, Vec::new()).unwrap().next().unwrap().unwrap();
        assert_eq!(result.column(0).as_any_dictionary_opt().is_some(), keep);
        assert!(result.get_array_memory_size() < 4096, "{}", result.get_array_memory_size());
    }
}

#[test]
fn kept_rows_do_not_keep_their_batches_alive() {
    let mut session = Database::builder().threads(1).build().unwrap().session();
    session.set_memory_budget(Some(Arc::new(sigla::MemoryLimit::new(1 << 20))));
    let (seen, most_alive) = (Mutex::new(Vec::new()), Arc::new(AtomicUsize::new(0)));
    let most = most_alive.clone();
    let wide = move |number: i64| {
        let text = StringViewArray::from_iter_values(iter::repeat_n("x".repeat(1000), 100));
        let mut seen = seen.lock().unwrap();
        seen.push(text.data_buffers()[0].clone());
        most.fetch_max(seen.iter().filter(|buffer| buffer.strong_count() > 1).count(), Relaxed);
        batch([("n", integers(number * 100..number * 100 + 100)), ("text", Arc::new(text))])
    };
    let input = Input::new("t", &wide(0).schema(), (0..60).map(wide)).unwrap();
    let query = "SELECT n, text FROM t WHERE n % 100 = 0 ORDER BY n DESC";
    let rows = session.stream(query, vec![input]).unwrap().map(|batch| batch.unwrap().num_rows());
    assert_eq!(rows.sum::<usize>(), 60);
    // The budget has room for ten batches, of which a wave may take about half.
    assert!(most_alive.load(Relaxed) <= 9, "{most_alive:?}");
}

#[test]
fn a_join_with_an_empty_build_side_does_not_read_its_input() {
    let mut session = Database::builder().threads(1).build().unwrap().session();
    session.execute("CREATE TABLE few AS SELECT 1::BIGINT AS k").unwrap();
    let (rows, read) = (batch([("n", integers(0..10))]), Arc::new(AtomicUsize::new(0)));
    for (join, count, batches) in [("JOIN", 0, 0), ("SEMI JOIN", 0, 0), ("LEFT JOIN", 10, 1)] {
        let own = read.clone();
        let counted = iter::once(rows.clone()).inspect(move |_| _ = own.fetch_add(1, Relaxed));
        let input = Input::new("t", &rows.schema(), counted).unwrap();
        let query = format!("SELECT n FROM t {join} (SELECT k FROM few WHERE k > 1) f ON n < k");
        let result = session.stream(&query, vec![input]).unwrap();
        let given: usize = result.map(|batch| batch.unwrap().num_rows()).sum();
        assert_eq!((given, read.swap(0, Relaxed)), (count, batches), "{join}");
    }
}

#[test]
fn an_input_is_not_cut_short_by_a_full_budget() {
    let mut session = Database::builder().threads(1).build().unwrap().session();
    session.set_memory_budget(Some(Arc::new(sigla::MemoryLimit::new(0))));
    let rows = batch([("n", integers(0..10))]);
    let batches = [rows.slice(0, 0), rows.slice(0, 0), rows];
    match read(session.stream("SELECT n FROM t WHERE n = 7", vec![input(&batches)])) {
        Err(sigla::Error::OutOfMemory { .. }) => {}
        outcome => assert_eq!(outcome.unwrap(), "7"),
    }
}
