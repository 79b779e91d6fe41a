//! A host's function hides the built-in one of its name, and changes no syntax.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use sigla_planner::function::{Argument, Function, Operand, ScalarFunction, Signature};
use sigla_planner::logical::LogicalPlan;
use sigla_planner::{Catalog, ColumnStatistics, Result, TableDefinition, is_reserved, sql};

/// A catalog in which every function gives 42.
struct Host;

impl Catalog for Host {
    fn table(&self, _: &str) -> Option<Arc<TableDefinition>> {
        None
    }

    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn function(&self, name: &str) -> Option<Function> {
        Some(Function::new(FortyTwo(name.to_owned())))
    }

    fn row_count(&self, _: &TableDefinition) -> u64 {
        0
    }

    fn statistics(&self, _: &TableDefinition, _: usize) -> ColumnStatistics {
        ColumnStatistics::default()
    }
}

#[derive(Debug)]
struct FortyTwo(String);

impl ScalarFunction for FortyTwo {
    fn name(&self) -> &str {
        &self.0
    }

    fn signature(&self, arguments: &[Argument]) -> Result<Signature> {
        let parameters = arguments.iter().map(|argument| argument.data_type.clone());
        Ok(Signature::new(parameters.collect(), DataType::Int64))
    }

    fn call(&self, _: &[Operand], rows: usize) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_value(42, rows)))
    }
}

fn value(text: &str) -> Option<String> {
    let statement = sql::bind(&format!("SELECT {text}"), &Host).ok()?.statement;
    let LogicalPlan::Project { columns, .. } = statement.plan()? else { return None };
    Some(columns[0].1.clone().fold().as_literal()?.to_string())
}

#[test]
fn a_built_in_name_is_hidden_unless_it_is_reserved() {
    for name in Function::builtin_names() {
        let is_hidden = value(&format!("{name}(1)")).as_deref() == Some("42");
        assert_eq!(is_hidden, !is_reserved(name), "{name}");
    }
}

#[test]
fn syntax_keeps_its_meaning() {
    for (text, expected) in [
        ("-(7 // 2) % 2", "-1"),
        ("7 / 2", "3.5"),
        ("('a' || 'b') LIKE 'a%'", "true"),
        ("['a', 'b'][2:][1]", "'b'"),
        ("extract(year FROM DATE '2024-01-31')", "2024"),
        ("position('b' IN 'ab')", "2"),
    ] {
        assert_eq!(value(text).as_deref(), Some(expected), "{text}");
    }
}

#[test]
fn an_operator_has_no_name_in_sql() {
    for name in ["divide", "integer_divide", "negative", "concat_operator", "like", "ilike"] {
        assert_eq!(Function::builtin(name), None);
    }
}
