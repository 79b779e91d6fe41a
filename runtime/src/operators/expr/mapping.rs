//! An expression of one column, evaluated once for each value that the column can have.
//!
//! The results are a table indexed by code, so a row costs one lookup however dear the expression
//! is. Results that are strings or integers are sorted into a derived dictionary, and stay codes. A
//! value on which the expression fails is noted, and raises its error only if a row has it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::filter::{self, CodeSet};
use sigla_kernels::{Codes, Mask, Scratch};
use sigla_planner::evaluation::{Budget, Evaluation, Failures, OnError};
use sigla_planner::expr::{Expr, Op};
use sigla_planner::types;

use super::evaluated::{Evaluated, keep_true};
use super::pace::{Allowance, Pace, Paced};
use crate::exec::{Context, Layout, Reservation};
use crate::vector::{Amortized, Dictionary, Domain, Integers, Selection, Translator, Vector};
use crate::{Error, Result};

/// Integers are mapped up to this many values, beyond which the table would leave the cache.
pub(super) const MAPPED_INTEGERS: usize = 1 << 16;
/// This many values are evaluated at a time, or a batch's worth if that is more.
const CHUNK: usize = 1024;
/// Larger results stay plain. Encoding them cannot be stopped, and takes about 50 ms for this many bytes.
const ENCODED_BYTES: usize = 64 << 20;

/// The results for the values of a column's domain.
#[derive(Clone)]
pub(in crate::operators) struct Mapping {
    pub source: Domain,
    translator: Translator,
    table: Arc<Table>,
}

struct Table {
    /// The result for each code. Strings and integers are codes of a derived dictionary.
    results: Vector,
    /// The codes for which the expression fails, and why, if there are any.
    failures: Option<(CodeSet, Failures)>,
    /// The bytes of each result, if they are nested and so copied for each row.
    copied_bytes: Vec<usize>,
    _memory: Reservation,
}

impl Mapping {
    /// Maps what the planner marked, and expressions of one integer-like column with few values.
    /// Gives the column's position too.
    pub fn new(expr: &Expr, layout: &Layout, context: &Context) -> Result<Option<(usize, Self)>> {
        let Ok(id) = expr.columns().into_iter().exactly_one() else { return Ok(None) };
        let (column, field) = (layout.position(id)?, layout.field(id)?);
        let Some(source) = field.domain.clone().filter(|_| !field.data_type().is_nested()) else {
            return Ok(None);
        };
        let worthwhile = match expr.op {
            Op::Mapped => source.has_codes(),
            // Computing these is faster than a lookup.
            _ if super::integers::is_arithmetic(expr) => false,
            _ => {
                source.dictionary.bounds().is_some()
                    && source.size() <= MAPPED_INTEGERS.min(layout.rows)
            }
        };
        if !worthwhile || !expr.is_deterministic() {
            return Ok(None);
        }
        let table = Table::new(expr, (&source.dictionary, source.size()), sorted, context)?;
        let translator = Translator::new(&source.dictionary);
        Ok(table.map(|table| (column, Self { source, translator, table: Arc::new(table) })))
    }

    /// The derived dictionary, if the results have one.
    pub fn domain(&self) -> Option<Domain> {
        let Vector::Coded { codes, dictionary } = &self.table.results else { return None };
        Some(Domain {
            dictionary: dictionary.clone(),
            nullable: codes.codes().bound() > dictionary.len(),
        })
    }

    pub fn can_fail(&self) -> bool {
        self.table.failures.is_some()
    }

    /// The source's codes for which a condition is true.
    pub fn true_codes(&self, scratch: Scratch<'_>) -> Result<Mask> {
        let mut codes = Mask::all(self.source.size());
        keep_true(scratch, &self.table.results, &mut codes).map(|()| codes)
    }

    pub(super) fn apply(
        &mut self,
        scratch: Scratch<'_>,
        column: &Vector,
        allowance: &Allowance,
    ) -> Result<Vector> {
        let codes = self.translator.codes(scratch, column)?;
        self.table.apply(
            scratch,
            codes.codes().with_bound(scratch.isa, self.source.size())?,
            allowance,
        )
    }
}

/// The position of the strings that `expr` reads, if the planner marked it as mapped.
pub(super) fn marked_column(expr: &Expr, layout: &Layout) -> Option<usize> {
    let id = (expr.op == Op::Mapped).then(|| expr.columns().into_iter().exactly_one().ok())??;
    layout.find(id).filter(|column| *layout.fields()[*column].data_type() == DataType::Utf8View)
}

/// Maps an expression over each dictionary that the batches bring, where that pays.
#[derive(Clone, Default)]
pub(super) struct PerDictionary(Amortized<Option<Arc<Table>>>);

impl PerDictionary {
    pub fn apply(
        &mut self,
        expr: &Expr,
        column: &Vector,
        scratch: Scratch<'_>,
        allowance: &Allowance,
    ) -> Result<Evaluated> {
        if let Some((codes, dictionary)) = column.codes() {
            let keyed = |scratch: Scratch<'_>, results| Vector::Plain(results).keyed(scratch);
            let table = || {
                Ok(Table::new(expr, (dictionary, dictionary.len() + 1), keyed, allowance.context)?
                    .map(Arc::new))
            };
            if let Some(Some(table)) = self.0.get(dictionary, column.len(), table)? {
                return table.apply(scratch, codes.codes(), allowance).map(Evaluated::Vector);
            }
        }
        let strings = column.to_array(scratch)?;
        let results = allowance.raising().evaluate(expr, &|_| Ok(strings.clone()), column.len())?;
        Evaluated::from_operand(results, allowance)
    }
}

impl Table {
    /// The results for a dictionary's first `codes` codes, unless the budget has no room for them.
    fn new(
        expr: &Expr,
        (dictionary, codes): (&Arc<Dictionary>, usize),
        encode: impl FnOnce(Scratch<'_>, ArrayRef) -> Result<Vector>,
        context: &Context,
    ) -> Result<Option<Self>> {
        let scratch = context.isa.into();
        let entries = Vector::entries(scratch, dictionary)?.to_array(scratch)?;
        let (mut parts, mut failures) = (Vec::new(), Failures::default());
        let (mut memory, mut pace, mut start, mut bytes) =
            (context.reservation(), Pace::default(), 0, 0);
        while start < codes {
            let most = (codes - start).min(context.batch_rows.max(CHUNK));
            let step = pace.step(most, context, |rows, allowance| {
                let mut evaluation = Evaluation::new(OnError::Collect, allowance);
                let results =
                    evaluation.evaluate(expr, &|_| Ok(entries.slice(start, rows)), rows)?;
                Ok((allowance.expand(results, rows)?, evaluation.into_failures()))
            });
            let Paced { rows, results: (part, failed), memory: large } = match step {
                Err(Error::OutOfMemory { .. }) => return Ok(None),
                step => step?,
            };
            let own = types::bytes_of(&part);
            // Encoding the results copies them.
            match memory.grow(2 * own + failed.bytes()) {
                Err(Error::OutOfMemory { .. }) => return Ok(None),
                grown => grown?,
            }
            // A part of a long string would keep all of it alive.
            parts.push(if large.is_some() { Vector::trim_strings(&part)? } else { part });
            failures.extend(failed, |row| start + row);
            (start, bytes) = (start + rows, bytes + own);
        }
        let results = types::concat(&parts)?;
        drop(parts);
        let copied = 0..if expr.data_type.is_nested() { codes } else { 0 };
        let copied_bytes = copied.map(|code| types::bytes_of(&results.slice(code, 1))).collect();
        let results =
            if bytes <= ENCODED_BYTES { encode(scratch, results)? } else { Vector::Plain(results) };
        memory.resize(memory.bytes() - bytes)?;
        let failures = (!failures.is_empty()).then(|| {
            let mut failing = Mask::all(codes);
            failing.and_bits(&failures.mask(codes));
            (CodeSet::new(context.isa, failing), failures)
        });
        Ok(Some(Self { results, failures, copied_bytes, _memory: memory }))
    }

    fn apply(
        &self,
        scratch: Scratch<'_>,
        codes: Codes<'_>,
        allowance: &Allowance,
    ) -> Result<Vector> {
        if let Some((failing, failures)) = &self.failures {
            let mut reached = scratch.mask(codes.len());
            filter::keep_set(scratch.isa, codes, failing, &mut reached)?;
            if let Some(error) =
                reached.rows().find_map(|row| failures.error(codes.get(row)?, allowance))
            {
                return Err(error.into());
            }
        }
        if !self.copied_bytes.is_empty() {
            let bytes = (0..codes.len()).filter_map(|row| self.copied_bytes.get(codes.get(row)?));
            allowance.reserve(bytes.sum())?;
        }
        Selection::List(codes).of(scratch, &self.results)
    }
}

/// A function can merge values and change their order, so its results are sorted and numbered anew.
fn sorted(scratch: Scratch<'_>, results: ArrayRef) -> Result<Vector> {
    let (isa, data_type) = (scratch.isa, results.data_type().clone());
    let encoded = match (results.as_string_view_opt(), Integers::from_array(scratch, &results)) {
        (Some(strings), _) => Dictionary::of_strings(isa, strings.iter(), usize::MAX)?,
        (_, Some(integers)) => {
            Dictionary::of_integers(isa, data_type, integers.iter(), usize::MAX)?
        }
        _ => None,
    };
    Ok(match encoded {
        Some((dictionary, codes)) => Vector::Coded { codes, dictionary: Arc::new(dictionary) },
        None => Vector::Plain(results),
    })
}
