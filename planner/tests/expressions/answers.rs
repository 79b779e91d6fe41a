//! Runs the tables in `answers/`. A line is `expression => TYPE 'text'`, `expression => TYPE NULL`
//! or `expression => error: part of the message`.

use std::fs;
use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_planner::evaluation::{Evaluation, OnError, Unlimited};
use sigla_planner::expr::Expr;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::{Catalog, Column, ColumnId, ColumnStatistics, Result, Scalar, TableDefinition};
use sigla_planner::{sql, types};

struct NoTables;

impl Catalog for NoTables {
    fn table(&self, _: &str) -> Option<Arc<TableDefinition>> {
        None
    }

    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn row_count(&self, _: &TableDefinition) -> u64 {
        0
    }

    fn statistics(&self, _: &TableDefinition, _: usize) -> ColumnStatistics {
        ColumnStatistics::default()
    }
}

fn bind(text: &str) -> Result<Expr> {
    let statement = sql::bind(&format!("SELECT {text}"), &NoTables)?.statement;
    match statement.plan() {
        Some(LogicalPlan::Project { columns, .. }) => Ok(columns[0].1.clone()),
        other => panic!("{text} gave {other:?}"),
    }
}

/// The value when the literals that `is_varied` picks, by their order, are read from columns.
fn value(expr: &Expr, is_varied: fn(usize) -> bool) -> Result<Scalar> {
    const ROWS: usize = 2;
    let (mut columns, mut literals) = (Vec::new(), 0);
    let mut varied = expr.clone();
    let mut pending = vec![&mut varied];
    while let Some(node) = pending.pop() {
        let Some(literal) = node.as_literal() else {
            pending.extend(node.args.iter_mut().rev());
            continue;
        };
        literals += 1;
        if is_varied(literals) {
            let column = Column::new(ColumnId(columns.len() as u32), "x", node.data_type.clone());
            // The slice gives the array an offset.
            let rows = [&Scalar::null(DataType::Null), literal, literal];
            columns.push(Scalar::array_of(&column.data_type, rows)?.slice(1, ROWS));
            *node = Expr::column(&column);
        }
    }
    let column = |id: ColumnId| Ok(Arc::clone(&columns[id.0 as usize]));
    let result = Evaluation::new(OnError::Raise, &Unlimited).evaluate(&varied, &column, ROWS);
    // The same error is collected for each row, which then gives NULL.
    let mut collecting = Evaluation::new(OnError::Collect, &Unlimited);
    let collected = collecting.evaluate(&varied, &column, ROWS).unwrap().into_array(ROWS)?;
    let failures = collecting.into_failures();
    for row in 0..ROWS {
        assert_eq!(failures.error(row, &Unlimited).as_ref(), result.as_ref().err(), "{expr:?}");
    }
    assert!(result.is_ok() || collected.logical_null_count() == ROWS, "{expr:?}");
    assert!(result.is_ok() || expr.can_fail(), "{expr:?} failed, but says that it cannot");
    let array = result?.into_array(ROWS)?;
    assert_eq!((array.len(), array.data_type()), (ROWS, &expr.data_type), "{expr:?}");
    assert_eq!(&array, &collected, "{expr:?}");
    Scalar::from_array(&array, ROWS - 1)
}

fn answer(text: &str) -> Result<String> {
    let expr = bind(text)?;
    let folded = value(&expr.clone().fold(), |_| false);
    for is_varied in [|_| true, |nth| nth % 2 == 0, |nth| nth % 2 == 1] {
        assert_eq!(value(&expr, is_varied), folded, "{text}");
    }
    Ok(format!("{} {}", types::name(&expr.data_type), folded?.cast(&DataType::Utf8View)?))
}

fn check(table: &str) {
    let cases = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut wrong = cases.filter_map(|line| {
        let (text, expected) = line.split_once(" => ").expect(line);
        let found = answer(text).unwrap_or_else(|error| format!("error: {error}"));
        let is_right = match expected.strip_prefix("error:") {
            Some(part) => found.starts_with("error:") && found.contains(part.trim()),
            None => found == expected,
        };
        (!is_right).then(|| format!("{line}  BUT  {found}"))
    });
    let report = wrong.join("\n");
    assert!(report.is_empty(), "wrong answers:\n{report}");
}

#[test]
fn every_table_has_the_right_answers() {
    let files = fs::read_dir("tests/expressions/answers").unwrap();
    let tables = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect_vec();
    assert!(!tables.is_empty());
    check(&tables.join("\n"));
}
