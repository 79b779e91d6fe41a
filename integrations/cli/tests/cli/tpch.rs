//! TPC-H's 22 queries on the demo's tables, against DuckDB's answers.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_schema::DataType;
use sigla::planner::types::cast;

use crate::sigla;

const QUERIES: &str = include_str!("../../../../benches/yardstick/suites/tpch.sql");
const ANSWERS: &str = include_str!("tpch_answers.txt");

fn rows(batch: &RecordBatch) -> Vec<Vec<String>> {
    let text = |column: &ArrayRef| cast(column, &DataType::Utf8View).unwrap();
    let columns: Vec<_> = batch.columns().iter().map(text).collect();
    let cell = |column: &ArrayRef, row| column.as_string_view().value(row).to_owned();
    (0..batch.num_rows()).map(|row| columns.iter().map(|c| cell(c, row)).collect()).collect()
}

/// Floats may differ by rounding.
fn is_same(given: &str, wanted: &str, data_type: &DataType) -> bool {
    let numbers = given.parse::<f64>().ok().zip(wanted.parse::<f64>().ok());
    let are_close = numbers.is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * b.abs());
    given == wanted || data_type.is_floating() && are_close
}

#[test]
fn the_answers_are_duckdbs() {
    let script = format!("{QUERIES}; SET cbo_enable_low_cardinality_optimize = false; {QUERIES}");
    let run = sigla(&["--demo", "--format", "arrow", "-c", &script]);
    assert!(run.0.status.success(), "{}", run.stderr());
    let (mut output, answers) = (&run.0.stdout[..], ANSWERS.split("\n\n").skip(1));
    for answer in answers.clone().chain(answers) {
        let result = StreamReader::try_new(&mut output, None).unwrap();
        let schema = result.schema();
        let mut given: Vec<_> = result.flat_map(|batch| rows(&batch.unwrap())).collect();
        let (heading, wanted) = answer.split_once('\n').unwrap();
        assert!(heading.ends_with(&format!(": {}", given.len())), "{heading}, not {}", given.len());
        if given.len() > 4 {
            given.drain(3..given.len() - 1);
        }
        for (given, wanted) in given.iter().zip(wanted.lines()) {
            let mut cells = given.iter().zip(wanted.split('|')).zip(schema.fields());
            let agree = cells.all(|((a, b), field)| is_same(a, b, field.data_type()));
            assert!(agree, "{heading}: {given:?}, not {wanted}");
        }
    }
    assert!(output.is_empty());
}
