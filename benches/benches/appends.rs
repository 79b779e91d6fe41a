//! Group-bys on tables that keep changing: `cargo bench --bench appends`.

use std::sync::Arc;
use std::time::Instant;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray};
use fastrand::Rng;
use sigla::{Database, TableOptions};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const QUERIES: [&str; 2] = [
    "SELECT city, count(*) FROM t GROUP BY city",
    "SELECT city, sum(amount) FROM t WHERE kind <> 'kind 3' GROUP BY city",
];

fn names(prefix: &str, count: usize) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..count).map(|n| format!("{prefix} {n}"))))
}

fn batch(random: &mut Rng, rows: usize, cities: &ArrayRef) -> RecordBatch {
    let mut pick = |values: &ArrayRef| -> ArrayRef {
        let keys =
            Int32Array::from_iter_values((0..rows).map(|_| random.i32(0..values.len() as i32)));
        Arc::new(DictionaryArray::new(keys, values.clone()))
    };
    let (city, kind) = (pick(cities), pick(&names("kind", 8)));
    let amount = Arc::new(Int64Array::from_iter_values((0..rows).map(|_| random.i64(0..10_000))));
    RecordBatch::try_from_iter([("city", city), ("kind", kind), ("amount", amount)]).unwrap()
}

fn load(batches: &[RecordBatch]) -> Database {
    let (database, options) = (Database::new().unwrap(), TableOptions::default());
    database.create_table("t", &batches[0].schema(), batches.to_vec(), &options).unwrap();
    database
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

fn median(times: impl Iterator<Item = f64>) -> f64 {
    let mut times: Vec<_> = times.collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn groups(database: &Database, query: &str) -> usize {
    database.session().execute(query).unwrap().num_rows()
}

fn steady(database: &Database, query: &str) -> f64 {
    median((0..31).map(|_| milliseconds(|| assert!(groups(database, query) > 0))))
}

/// Appends 1,000 rows to 18 million, with one value that is new.
fn one_append(title: &str, cities: usize, new_value: &str) {
    println!("{title}");
    let (random, old) = (&mut Rng::with_seed(1), names("city", cities));
    let batches: Vec<_> = (0..180).map(|_| batch(random, 100_000, &old)).collect();
    #[expect(clippy::disallowed_methods, reason = "the rows are made as a host would make them")]
    let more = arrow_select::concat::concat(&[&old.slice(0, 99), &names(new_value, 1)]).unwrap();
    let more = batch(random, 1000, &more);
    for query in QUERIES {
        let trial = |_| {
            let database = load(&batches);
            let before = steady(&database, query);
            let first = milliseconds(|| {
                database.append("t", [more.clone()]).unwrap();
                assert_eq!(groups(&database, query), cities + 1);
            });
            [before, first, steady(&database, query)]
        };
        let trials: Vec<_> = (0..5).map(trial).collect();
        let [before, first, later] = [0, 1, 2].map(|n| median(trials.iter().map(|trial| trial[n])));
        println!("  {query}");
        println!(
            "    steady {before:.2} ms; append and next query {first:.2} ms ({:.2}x); \
             later {later:.2} ms ({:.2}x)",
            first / before,
            later / before
        );
    }
}

fn many_appends() {
    println!("10,000 appends of 100 rows");
    let (random, cities) = (&mut Rng::with_seed(2), names("city", 200));
    let batches: Vec<_> = (0..10_000).map(|_| batch(random, 100, &cities)).collect();
    let (loaded, appended) = (load(&batches), load(&[batches[0].slice(0, 0)]));
    let append =
        |batch: &RecordBatch| milliseconds(|| _ = appended.append("t", [batch.clone()]).unwrap());
    let times: Vec<_> = batches.iter().map(append).collect();
    let means: Vec<_> = times.chunks(2000).map(|times| times.iter().sum::<f64>() / 2.0).collect();
    println!("  mean of each 2,000 appends, in µs: {means:.1?}");
    for query in QUERIES {
        let pairs = [(); 5].map(|()| (steady(&loaded, query), steady(&appended, query)));
        let (once, often) = (median(pairs.iter().map(|p| p.0)), median(pairs.iter().map(|p| p.1)));
        println!("  {query}");
        println!("    loaded at once {once:.3} ms; appended {often:.3} ms ({:.2}x)", often / once);
    }
}

fn main() {
    one_append("A new value that sorts first", 200, "a new city");
    one_append("A 257th value", 256, "city 128 and a half");
    many_appends();
}
