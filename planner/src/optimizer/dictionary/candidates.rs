//! The rewrite's first step: which columns can be encoded, and for which an operator gains.
//!
//! One walk goes from the scans up and finds the columns that have a dictionary. A scanned column has
//! its table's. A column that only passes values on, as `min` or `UNNEST` does, inherits its source's.
//! An expression of one such column, a choice among several, and a union of them get a derived one.
//!
//! A second walk goes from the root down and finds the columns that are wanted as codes: those that a
//! group, a sort, a join or a window compares or carries, and those of which an expression can be
//! computed once for each value of the dictionary instead of once for each row. A column that is only
//! read and returned is left as strings, since it would just be decoded again.

use arrow_schema::DataType;
use hashbrown::HashMap;

use super::expressions::{for_each_coded_array, for_each_one_column_subtree};
use crate::ColumnSet;
use crate::expr::Expr;
use crate::logical::Scan;
use crate::optimizer::options::Options;
use crate::physical::codes::{choices, coded_source};
use crate::physical::{Aggregation, Operator, Output, PhysicalPlan, Unnest};
use crate::types::holds_strings;
use crate::{Catalog, ColumnId, DictionaryStatus};

/// A dictionary of up to this many values is mapped however few rows there are.
const SMALL_DICTIONARY: u64 = 1024;
/// A larger one is mapped if it has no more than this many values for each row. Estimates run
/// low, and mapping in vain costs far less than not mapping many rows.
const VALUES_PER_ROW: f64 = 4.0;

/// What planning knows of a column's dictionary.
#[derive(Clone, Copy)]
pub(super) struct Dictionary {
    /// How many values it has at most.
    pub values: u64,
    /// Whether the query makes it, by mapping or merging others.
    pub derived: bool,
}

pub(super) struct Candidates<'a> {
    pub options: &'a Options,
    /// The columns that can be encoded.
    pub dictionaries: HashMap<ColumnId, Dictionary>,
    /// The columns whose codes some operator would gain from.
    pub wanted: ColumnSet,
}

impl<'a> Candidates<'a> {
    pub fn of(
        plan: &mut PhysicalPlan,
        catalog: &dyn Catalog,
        options: &'a Options,
        notes: &mut Vec<String>,
    ) -> Self {
        let mut candidates =
            Self { options, dictionaries: HashMap::new(), wanted: ColumnSet::new() };
        candidates.find_dictionaries(plan, catalog, notes);
        if options.keep_dictionaries {
            candidates.wanted.extend(ids(&plan.output));
        }
        candidates.find_gains(plan);
        candidates
    }

    /// Why an expression that `rows` rows reach is not mapped over `dictionary`, if it is not.
    pub fn objection(&self, dictionary: Dictionary, rows: f64) -> Option<&'static str> {
        if dictionary.derived && !self.options.low_cardinality_optimize_v2 {
            Some("its dictionary is derived, and low_cardinality_optimize_v2 is off")
        } else if dictionary.values > SMALL_DICTIONARY.max((rows * VALUES_PER_ROW) as u64) {
            Some("far fewer rows reach it than its dictionary has values")
        } else {
            None
        }
    }

    fn find_dictionaries(
        &mut self,
        plan: &PhysicalPlan,
        catalog: &dyn Catalog,
        notes: &mut Vec<String>,
    ) {
        plan.inputs.iter().for_each(|input| self.find_dictionaries(input, catalog, notes));
        match &plan.operator {
            Operator::Scan(scan) => self.find_in_scan(scan, catalog, notes),
            Operator::Project(expressions) => {
                for (expr, output) in expressions.iter().zip(&plan.output) {
                    if let Some(source) = coded_source(expr) {
                        self.inherit(output.column.id, source);
                    } else if let Some(values) = self.derived_values(expr) {
                        self.derive(output.column.id, values);
                    }
                }
            }
            Operator::Aggregate(Aggregation { aggregates, .. }) => {
                for aggregate in aggregates {
                    aggregate.picked_column().inspect(|id| self.inherit(aggregate.column.id, *id));
                }
            }
            Operator::Unnest(Unnest { array, element }) => self.inherit(*element, *array),
            Operator::Window(window) => {
                window.picked_columns().for_each(|(own, source)| self.inherit(own, source));
            }
            Operator::Expand(expand) => {
                expand.sources().for_each(|(own, source)| self.inherit(own, source));
            }
            Operator::WithScan(scan) if !scan.table.is_recursive => {
                scan.columns.iter().for_each(|(own, source)| self.inherit(*own, *source));
            }
            Operator::Values(rows) => {
                let strings =
                    plan.output.iter().filter(|o| o.column.data_type == DataType::Utf8View);
                strings.for_each(|output| self.derive(output.column.id, rows.len() as u64));
            }
            Operator::Union => {
                for (position, output) in plan.output.iter().enumerate() {
                    let sizes = plan.inputs.iter().map(|input| {
                        Some(self.dictionaries.get(&input.output.get(position)?.column.id)?.values)
                    });
                    if let Some(values) = sizes.sum() {
                        self.derive(output.column.id, values);
                    }
                }
            }
            _ => {}
        }
    }

    /// Gives `column` the dictionary of `source`, if that has one.
    pub fn inherit(&mut self, column: ColumnId, source: ColumnId) {
        if let Some(dictionary) = self.dictionaries.get(&source) {
            self.dictionaries.insert(column, *dictionary);
        }
    }

    pub fn derive(&mut self, column: ColumnId, values: u64) {
        self.dictionaries.insert(column, Dictionary { values, derived: true });
    }

    /// How many strings `expr` gives at most, if dictionaries and literals are all that it has.
    pub fn derived_values(&self, expr: &Expr) -> Option<u64> {
        let mapped = |expr: &Expr| {
            let source = expr.only_column().filter(|_| expr.is_deterministic())?;
            Some(self.dictionaries.get(&source)?.values)
        };
        let values = |choice: &Expr| choice.as_literal().map(|_| 1).or_else(|| mapped(choice));
        mapped(expr)
            .or_else(|| choices(expr).into_iter().map(values).sum())
            .filter(|_| expr.data_type == DataType::Utf8View)
    }

    fn find_in_scan(&mut self, scan: &Scan, catalog: &dyn Catalog, notes: &mut Vec<String>) {
        for (column, position) in scan.columns.iter().filter(|(c, _)| holds_strings(&c.data_type)) {
            let is_array = column.data_type != DataType::Utf8View;
            let obstacle = if is_array && !self.options.low_cardinality_optimize_v2 {
                "low_cardinality_optimize_v2 is off"
            } else if is_array && !self.options.array_low_cardinality_optimize {
                "array_low_cardinality_optimize is off"
            } else {
                match catalog.statistics(&scan.table, *position).dictionary {
                    DictionaryStatus::Global { values } => {
                        self.dictionaries.insert(column.id, Dictionary { values, derived: false });
                        continue;
                    }
                    DictionaryStatus::TooManyValues => {
                        "it has more values than low_cardinality_threshold allows"
                    }
                    DictionaryStatus::TooManyBytes => "its values are too large for a dictionary",
                    DictionaryStatus::Forbidden => "an option forbids its dictionary",
                    DictionaryStatus::Absent => "its source has no dictionary",
                }
            };
            notes.push(format!("{}.{} is not encoded: {obstacle}.", scan.table.name, column.name));
        }
    }

    /// Goes from the root down, since a column is wanted if one that takes its codes is.
    fn find_gains(&mut self, plan: &mut PhysicalPlan) {
        let Some(rows) = plan.rows_evaluated() else { return };
        match &plan.operator {
            // Codes take less room than strings while they wait for their readers.
            Operator::With(tables) => {
                self.wanted
                    .extend(plan.inputs[..tables.len()].iter().flat_map(|it| ids(&it.output)));
            }
            // These compare codes, or move them where they would move strings.
            Operator::Aggregate(_)
            | Operator::Sort(_)
            | Operator::Join(_)
            | Operator::Window(_)
            | Operator::Expand(_) => {
                self.wanted.extend(plan.operator.operands());
                self.wanted.extend(ids(&plan.output));
            }
            Operator::Unnest(Unnest { array, element }) => {
                self.wanted.extend(ids(&plan.output).filter(|id| id != element));
                self.pass_down(*element, *array);
            }
            Operator::Project(expressions) => {
                for (expr, output) in expressions.iter().zip(ids(&plan.output)) {
                    coded_source(expr).inspect(|source| self.pass_down(output, *source));
                    if self.dictionaries.contains_key(&output) {
                        let sources = choices(expr).into_iter().filter_map(Expr::as_column);
                        sources.for_each(|source| self.pass_down(output, source));
                    }
                }
            }
            Operator::Union => {
                for input in &plan.inputs {
                    for (output, source) in ids(&plan.output).zip(ids(&input.output)) {
                        if self.dictionaries.contains_key(&output) {
                            self.pass_down(output, source);
                        }
                    }
                }
            }
            _ => {}
        }
        for expr in plan.operator.row_expressions_mut() {
            for_each_coded_array(expr, &mut |array| _ = self.wanted.insert(array));
            for_each_one_column_subtree(expr, &mut |subtree, column| {
                let dictionary = self.dictionaries.get(&column);
                if subtree.as_column().is_none()
                    && dictionary.is_some_and(|found| self.objection(*found, rows).is_none())
                {
                    self.wanted.insert(column);
                }
            });
        }
        plan.inputs.iter_mut().for_each(|input| self.find_gains(input));
    }

    fn pass_down(&mut self, column: ColumnId, source: ColumnId) {
        if self.wanted.contains(&column) {
            self.wanted.insert(source);
        }
    }
}

fn ids(output: &[Output]) -> impl Iterator<Item = ColumnId> {
    output.iter().map(|output| output.column.id)
}
