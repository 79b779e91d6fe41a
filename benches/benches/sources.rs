//! Queries on a host's `Dictionary<Int32>` batches in place, beside the same rows in a table:
//! `cargo bench --bench sources`.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray};
use sigla::{ArrowTable, Database, TableOptions};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCHES: usize = 256;
const BATCH_ROWS: usize = 65_536;
const RUNS: usize = 7;
/// Each with the columns that it reads.
const QUERIES: [(&str, &[usize], &str); 5] = [
    ("filter", &[1], "SELECT count(*) FROM {t} WHERE city LIKE '%7'"),
    ("group-by", &[0, 2], "SELECT mode, sum(n) FROM {t} GROUP BY mode"),
    ("two keys", &[0, 1], "SELECT mode, city, count(*) FROM {t} GROUP BY mode, city"),
    ("join", &[1], "SELECT zone, count(*) FROM {t} JOIN cities USING (city) GROUP BY zone"),
    ("top-n", &[1, 2], "SELECT city, n FROM {t} ORDER BY city, n LIMIT 10"),
];

/// `len` strings, starting from the `first`.
fn values(len: usize, first: usize) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(
        (0..len).map(|n| format!("value {}", (first + n) % len)),
    ))
}

fn batches(null_percent: u8, is_shared: bool) -> sigla::Result<Vec<RecordBatch>> {
    let (mut rng, shared) = (fastrand::Rng::with_seed(1), [values(7, 0), values(250, 0)]);
    let batch = |index| {
        let [mode, city] = shared.each_ref().map(|all| -> ArrayRef {
            let key = |_| (rng.u8(..100) >= null_percent).then(|| rng.i32(0..all.len() as i32));
            let values = if is_shared { all.clone() } else { values(all.len(), index) };
            Arc::new(DictionaryArray::new(Int32Array::from_iter((0..BATCH_ROWS).map(key)), values))
        });
        let n = Arc::new(Int64Array::from_iter_values((0..BATCH_ROWS).map(|_| rng.i64(0..50_000))));
        let columns = [("mode", mode, true), ("city", city, true), ("n", n, true)];
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    };
    (0..BATCHES).map(batch).collect()
}

/// Adds up these columns on two threads, which is as fast as they can be read.
fn read(batches: &[RecordBatch], columns: &[usize]) -> sigla::Result<()> {
    let sum = |array: &ArrayRef| match array.as_dictionary_opt::<Int32Type>() {
        Some(keyed) => keyed.keys().values().iter().sum::<i32>().into(),
        None => array.as_primitive::<Int64Type>().values().iter().sum::<i64>(),
    };
    std::thread::scope(|scope| {
        for half in batches.chunks(BATCHES / 2) {
            let arrays = half.iter().flat_map(|batch| columns.iter().map(|at| batch.column(*at)));
            scope.spawn(move || black_box(arrays.map(sum).sum::<i64>()));
        }
    });
    Ok(())
}

fn best<T>(mut run: impl FnMut() -> sigla::Result<T>) -> sigla::Result<f64> {
    let mut best = Duration::MAX;
    for _ in 0..RUNS {
        let start = Instant::now();
        black_box(run()?);
        best = best.min(start.elapsed());
    }
    Ok(best.as_secs_f64() * 1e3)
}

fn main() -> sigla::Result<()> {
    for (null_percent, is_shared) in [(0, true), (5, true), (0, false), (5, false)] {
        let (database, all) =
            (Database::builder().threads(2).build()?, batches(null_percent, is_shared)?);
        database.create_table("loaded", &all[0].schema(), all.clone(), &TableOptions::default())?;
        database
            .register_source("batches", Arc::new(ArrowTable::new(all[0].schema(), all.clone())?))?;
        let mut session = database.session();
        session.execute(
            "CREATE TABLE cities AS SELECT DISTINCT city, right(city, 1) zone FROM loaded",
        )?;

        let dictionaries = if is_shared { "one dictionary" } else { "a dictionary each" };
        let title = format!("{dictionaries}, {null_percent}% NULL, ms");
        println!(
            "\n{title:<34}{:>8}{:>8}{:>10}{:>16}",
            "table", "read", "in place", "over their sum"
        );
        for (name, columns, sql) in QUERIES {
            let mut time = |table| best(|| session.execute(&sql.replace("{t}", table)));
            let (table, in_place) = (time("loaded")?, time("batches")?);
            let read = best(|| read(&all, columns))?;
            let ratio = in_place / (table + read);
            println!("{name:<34}{table:>8.1}{read:>8.1}{in_place:>10.1}{ratio:>15.2}x");
        }
    }
    Ok(())
}
