//! What a small query costs, alone and beside a long one: `cargo bench --bench latency`.

use std::hint::black_box;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use sigla::{Cancellation, Database, TableOptions};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TINY: [(&str, &str); 4] = [
    ("group-by", "SELECT city, count(*), sum(n) FROM tiny WHERE n > 10 GROUP BY city"),
    ("filter", "SELECT city, n FROM tiny WHERE n < 10"),
    ("top-n", "SELECT city, n FROM tiny ORDER BY n DESC LIMIT 3"),
    ("join", "SELECT count(*) FROM tiny a JOIN tiny b USING (n) WHERE a.city = 'city 3'"),
];
const SHORT: &str = "SELECT city, count(*) FROM short GROUP BY city";
const LONG: &str = "SELECT count(*) FROM short a JOIN short b ON a.city = b.city AND a.n + b.n < 7";

fn main() -> sigla::Result<()> {
    let database = Database::builder().threads(2).build()?;
    for (name, rows) in [("tiny", 1000), ("short", 100_000)] {
        let city: ArrayRef =
            Arc::new(StringArray::from_iter_values((0..rows).map(|n| format!("city {}", n % 10))));
        let batch = RecordBatch::try_from_iter([
            ("city", city),
            ("n", Arc::new(Int64Array::from_iter_values(0..rows))),
        ])?;
        database.create_table(name, &batch.schema(), [batch], &TableOptions::default())?;
    }
    let mut session = database.session();
    println!("{:<24}{:>10}{:>10}", "1,000 rows, median µs", "SQL", "prepared");
    for (name, query) in TINY {
        let prepared = session.prepare(query)?;
        let (text, prepared) =
            (times(5000, || session.execute(query))?, times(20_000, || prepared.execute(&[]))?);
        println!(
            "{name:<24}{:>10.1}{:>10.1}",
            micros(text[text.len() / 2]),
            micros(prepared[prepared.len() / 2])
        );
    }

    println!("\n{:<24}{:>10}{:>10}", "100,000 rows, µs", "median", "slowest");
    let mut report = |name: &str, runs| {
        let all = times(runs, || session.execute(SHORT))?;
        println!(
            "{name:<24}{:>10.0}{:>10.0}",
            micros(all[all.len() / 2]),
            micros(all[all.len() - 1])
        );
        sigla::Result::Ok(())
    };
    report("alone", 200)?;
    let (mut other, cancellation) = (database.session(), Cancellation::default());
    other.set_cancellation(Some(cancellation.clone()));
    thread::scope(|scope| {
        scope.spawn(move || while other.execute(LONG).is_ok() {});
        thread::sleep(Duration::from_millis(100));
        let reported = report("beside a long join", 9);
        cancellation.cancel();
        reported
    })
}

/// In order.
fn times<T>(
    runs: usize,
    mut run: impl FnMut() -> sigla::Result<T>,
) -> sigla::Result<Vec<Duration>> {
    let time = |_| {
        let start = Instant::now();
        black_box(run()?);
        Ok(start.elapsed())
    };
    let mut times = (0..runs).map(time).collect::<sigla::Result<Vec<_>>>()?;
    times.sort();
    Ok(times)
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
