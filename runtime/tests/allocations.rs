//! Point lookups allocate nothing, and a pipeline next to nothing. This is a binary of its own, since it
//! replaces the allocator.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
    StringViewArray,
};
use sigla::{Database, Input, Row, Scalar, TableOptions, ValueRef};

const BATCH_ROWS: usize = 1024;

/// Batches with one dictionary, 5% NULLs among its keys, and a plain column of each common type.
fn batches(count: usize) -> Vec<RecordBatch> {
    let cities: ArrayRef =
        Arc::new(StringArray::from_iter_values((0..50).rev().map(|n| format!("city {n}"))));
    let random = &mut fastrand::Rng::with_seed(1);
    let mut batch = || {
        let keys: Int32Array = (0..BATCH_ROWS)
            .map(|_| Some(random.i32(0..50)).filter(|_| random.u8(0..20) > 0))
            .collect();
        let numbers: Int64Array = (0..BATCH_ROWS).map(|_| Some(random.i64(0..1 << 40))).collect();
        let small = Int32Array::from_iter_values(numbers.values().iter().map(|n| (n % 100) as i32));
        let prices =
            Float64Array::from_iter_values(numbers.values().iter().map(|n| *n as f64 / 8.0));
        let notes = StringViewArray::from_iter_values(
            numbers.values().iter().map(|n| format!("a long note {n}")),
        );
        let city = Arc::new(DictionaryArray::new(keys, cities.clone())) as ArrayRef;
        let columns = [city, Arc::new(numbers), Arc::new(small), Arc::new(prices), Arc::new(notes)];
        RecordBatch::try_from_iter(["city", "n", "small", "price", "note"].into_iter().zip(columns))
            .unwrap()
    };
    (0..count).map(|_| batch()).collect()
}

#[test]
fn a_further_batch_costs_few_allocations() {
    let queries = [
        "SELECT count(*), sum(price) FROM t WHERE city LIKE '%1%' AND n > 1000000 AND small + 1 < n",
        "SELECT city, small, count(*), sum(n), avg(price), max(small * 2) FROM t GROUP BY city, small",
        "SELECT upper(city), sum(CASE WHEN small < 50 THEN small ELSE 0 END) FILTER (WHERE n > 99) FROM t GROUP BY 1",
        "SELECT region, count(note), sum(price) FROM t JOIN places ON city = name WHERE small < 90 GROUP BY 1",
        "SELECT city, n, price, note FROM t ORDER BY city DESC, n LIMIT 10",
    ];
    let allocations = |count: usize, is_input: bool| {
        let database =
            Database::builder().threads(1).batch_rows(BATCH_ROWS).segment_rows(16 * BATCH_ROWS);
        let (database, batches) =
            (database.low_cardinality_threshold(999).build().unwrap(), batches(count));
        database
            .create_table("t", &batches[0].schema(), batches.clone(), &TableOptions::default())
            .unwrap();
        let mut session = database.session();
        session.execute("CREATE TABLE places AS SELECT DISTINCT city AS name, length(city) AS region FROM t").unwrap();
        queries.map(|query| {
            let input =
                is_input.then(|| Input::new("t", &batches[0].schema(), batches.clone()).unwrap());
            let rows = session.stream(query, input.into_iter().collect()).unwrap();
            allocation_counter::measure(|| rows.for_each(|batch| drop(batch.unwrap()))).count_total
                as f64
        })
    };
    for (is_input, most) in [(false, 2.0), (true, 6.0)] {
        let (few, many) = (allocations(128, is_input), allocations(512, is_input));
        let each: Vec<_> = few.iter().zip(many).map(|(few, many)| (many - few) / 384.0).collect();
        println!("input: {is_input}, allocations for each batch: {each:.2?}");
        assert!(each.iter().all(|each| *each <= most), "input: {is_input}, {each:?}");
    }
}

#[test]
fn a_lookup_allocates_nothing() {
    for (key, keys) in [
        ("dense", (0..12_i64).map(Scalar::from).collect::<Vec<_>>()),
        ("sparse", (0..12_i64).map(|n| (n << 40).into()).collect()),
        ("name", (0..12).map(|n| format!("a name that is not inline {n}").into()).collect()),
    ] {
        // Ten rows fill two segments and part of the tail, and two keys have no row.
        let database = Database::builder().segment_rows(4).build().unwrap();
        let mut session = database.session();
        let columns = "dense BIGINT, sparse BIGINT, name VARCHAR, score DOUBLE, day DATE";
        session.execute(&format!("CREATE TABLE t ({columns}, PRIMARY KEY ({key}))")).unwrap();
        for n in 0..10_i64 {
            let values = format!("{n}, {}, 'a name that is not inline {n}', 0.5, NULL", n << 40);
            session.execute(&format!("INSERT INTO t VALUES ({values})")).unwrap();
        }
        let lookup = database.lookup("t", &["sparse", "name", "score", "day"]).unwrap();
        let prepared = session.prepare(&format!("SELECT name AS n, * FROM t WHERE {key} = ?"));
        let (prepared, mut row) = (prepared.unwrap(), Row::new());

        let mut probe_all = || {
            for (n, key) in keys.iter().enumerate() {
                assert_eq!(lookup.get(&[ValueRef::from(key)], &mut row).unwrap(), n < 10);
                assert_eq!(
                    prepared.query_row(std::slice::from_ref(key), &mut row).unwrap(),
                    n < 10
                );
            }
        };
        // The first round grows the row, which also shows that allocations are being counted.
        assert!(allocation_counter::measure(&mut probe_all).count_total > 0);
        assert_eq!(allocation_counter::measure(&mut probe_all).count_total, 0, "{key}");
    }
}

/// What a budget has granted, now and at most.
#[derive(Debug, Default)]
struct Granted(std::sync::Mutex<[usize; 2]>);

impl sigla::MemoryBudget for Granted {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        let [now, most] = &mut *self.0.lock().unwrap();
        *now += bytes;
        *most = (*most).max(*now);
        Ok(())
    }

    fn shrink(&self, bytes: usize) {
        self.0.lock().unwrap()[0] -= bytes;
    }
}

#[test]
fn a_load_asks_the_tables_budget_for_what_it_allocates() {
    let (source, folder) = (Database::new().unwrap(), tempfile::tempdir().unwrap());
    let keys: ArrayRef = Arc::new(Int64Array::from_iter_values(0..70_000));
    let keys = RecordBatch::try_from_iter([("n", keys)]).unwrap();
    source.create_table("t", &keys.schema(), [keys], &TableOptions::default()).unwrap();
    let mut session = source.session();
    session.set_file_access(true);
    for format in ["parquet", "arrow", "csv"] {
        let path = folder.path().join(format!("t.{format}"));
        let columns =
            "n * 1000003 AS k, n / 4 AS f, 'tag ' || n % 9 AS s, 'the row numbered ' || n AS p";
        session
            .execute(&format!("COPY (SELECT {columns} FROM t) TO '{}'", path.display()))
            .unwrap();

        let granted = Arc::new(Granted::default());
        let database =
            Database::builder().threads(1).table_budget(granted.clone()).build().unwrap();
        let options =
            sigla::LoadOptions::default().table(TableOptions::default().primary_key(["k"]));
        let heap = allocation_counter::measure(|| database.load("t", &path, &options).unwrap());
        let [now, most] = granted.0.lock().unwrap().map(|bytes| bytes as f64);
        let (kept, peak) = (heap.bytes_current as f64 / now, heap.bytes_max as f64 / most);
        assert!(
            (0.95..1.05).contains(&kept) && (0.5..1.25).contains(&peak),
            "{format}: {kept} {peak}"
        );
    }
}
