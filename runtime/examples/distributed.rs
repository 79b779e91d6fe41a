//! One GROUP BY in several processes: `cargo run --example distributed`.
//!
//! Two workers each aggregate their own rows, and send their states as an Arrow stream. Those are
//! partitioned by key, each partition is finished by itself, and the answer is that of one process.

use std::num::NonZeroUsize;
use std::process::Command;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, DictionaryArray, Int64Array, RecordBatch, UInt32Array};
use arrow_cast::display::array_value_to_string;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use sigla::planner::physical::SplitPlan;
use sigla::{Database, Input, Session};
use sigla_kernels::partition::{Partitions, RowHashes, ValueHashes};
use sigla_kernels::{Codes, Isa};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const QUERY: &str =
    "SELECT city, count(*), avg(amount), count(DISTINCT amount % 7) FROM sales GROUP BY city";
const WORKERS: usize = 2;

fn main() -> Result {
    let session = Database::new()?.session();
    // Every process plans the same text, and so cuts it alike.
    let plan = session.plan(QUERY, &[sales(0..0)?])?.split_aggregate("states")?;
    match std::env::args().nth(1) {
        Some(worker) => work(&session, plan, worker.parse()?),
        None => coordinate(&session, plan),
    }
}

/// The rows of these workers. Each has its own cities, in its own order.
fn sales(workers: std::ops::Range<usize>) -> Result<Input> {
    let rows = |worker: usize| {
        let cities = [["Oslo", "Lima", "Pune"], ["Kyiv", "Pune", "Oslo"]][worker];
        let city: DictionaryArray<Int32Type> = cities.into_iter().cycle().take(90_000).collect();
        let amount: ArrayRef =
            Arc::new(Int64Array::from_iter_values((0..90_000).map(|row| row << worker)));
        RecordBatch::try_from_iter([("city", Arc::new(city) as ArrayRef), ("amount", amount)])
    };
    Ok(Input::new("sales", &rows(0)?.schema(), workers.map(rows))?)
}

fn work(session: &Session, plan: SplitPlan, worker: usize) -> Result {
    let states = session.stream_physical(plan.partial, vec![sales(worker..worker + 1)?])?;
    let mut out = StreamWriter::try_new(std::io::stdout(), &states.schema())?;
    for batch in states {
        out.write(&batch?)?;
    }
    Ok(out.finish()?)
}

fn coordinate(session: &Session, plan: SplitPlan) -> Result {
    let mut partitions = Partitions::new(NonZeroUsize::new(3).ok_or("no partitions")?)?;
    let mut shares = vec![Vec::new(); partitions.count()];
    for worker in 0..WORKERS {
        let output = Command::new(std::env::current_exe()?).arg(worker.to_string()).output()?;
        for states in StreamReader::try_new(&output.stdout[..], None)? {
            deal(&states?, &mut partitions, &mut shares)?;
        }
    }
    let (finish, mut rows) = (session.prepare_physical(plan.finish)?, Vec::new());
    for share in shares {
        let states = Input::new("states", &share[0].schema(), share)?;
        rows.extend(lines(finish.stream(vec![states])?)?);
    }
    let mut expected = lines(session.stream(QUERY, vec![sales(0..WORKERS)?])?)?;
    rows.sort();
    expected.sort();
    println!("{}", rows.join("\n"));
    if rows == expected { Ok(()) } else { Err("one process gives another answer".into()) }
}

/// Deals states out by their key, which is still encoded: each city is hashed once.
fn deal(
    states: &RecordBatch,
    partitions: &mut Partitions,
    shares: &mut [Vec<RecordBatch>],
) -> Result {
    let (isa, city) = (Isa::detect(), states.column(0).as_dictionary::<Int32Type>());
    let (mut scratch, mut hashes, values) =
        (Vec::new(), RowHashes::default(), city.values().as_string_view());
    let codes =
        Codes::from_keys(isa, city.keys().values(), city.nulls(), values.len(), &mut scratch)?;
    hashes.push_codes(isa, codes, &ValueHashes::of_strings(values))?;
    partitions.split(isa, &hashes)?;
    for (partition, share) in shares.iter_mut().enumerate() {
        let rows =
            UInt32Array::from_iter_values(partitions.rows(partition).iter().map(|row| row as u32));
        share.push(arrow_select::take::take_record_batch(states, &rows)?);
    }
    Ok(())
}

fn lines(batches: impl Iterator<Item = sigla::Result<RecordBatch>>) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for batch in batches {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().map(|column| array_value_to_string(column, row));
            lines.push(cells.collect::<std::result::Result<Vec<_>, _>>()?.join("\t"));
        }
    }
    Ok(lines)
}
