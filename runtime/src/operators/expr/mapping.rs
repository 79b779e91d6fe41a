//! An expression of one column, evaluated once for each value that the column can have.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::filter::{self, CodeSet};
use sigla_kernels::{Codes, Mask, Scratch};
use sigla_planner::expr::{Expr, Op};

use super::evaluated::{Evaluated, keep_true};
use crate::Result;
use crate::exec::{Context, Layout, Reservation};
use crate::vector::{Amortized, Dictionary, Domain, Integers, Selection, Translator, Vector};

/// Integers are mapped up to this many values, beyond which the table would leave the cache.
const MAPPED_INTEGERS: usize = 1 << 16;
/// Values are evaluated in chunks, which grow from the first size for as long as their results take
/// less than these bytes.
const FIRST_CHUNK: usize = 64;
const CHUNK_BYTES: usize = 1 << 20;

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
    failures: Option<(CodeSet, BTreeMap<usize, sigla_planner::Error>)>,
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

    pub fn apply(&mut self, scratch: Scratch<'_>, column: &Vector) -> Result<Vector> {
        let codes = self.translator.codes(scratch, column)?;
        self.table.apply(scratch, codes.codes().with_bound(scratch.isa, self.source.size())?)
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
        context: &Context,
    ) -> Result<Evaluated> {
        if let Some((codes, dictionary)) = column.codes() {
            let keyed = |scratch: Scratch<'_>, results| Vector::Plain(results).keyed(scratch);
            let table = || {
                Ok(Table::new(expr, (dictionary, dictionary.len() + 1), keyed, context)?
                    .map(Arc::new))
            };
            if let Some(Some(table)) = self.0.get(dictionary, column.len(), table)? {
                return table.apply(scratch, codes.codes()).map(Evaluated::Vector);
            }
        }
        let strings = column.to_array(scratch)?;
        Evaluated::from_operand(expr.evaluate(&|_| Ok(strings.clone()), column.len())?)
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
        let (mut parts, mut failures, mut memory) =
            (Vec::new(), BTreeMap::new(), context.reservation());
        let (mut start, mut chunk) = (0, FIRST_CHUNK);
        while start < codes {
            let (end, known) = (codes.min(start + chunk), parts.len());
            evaluate(expr, &entries, start..end, &mut parts, &mut failures);
            let bytes: usize =
                parts[known..].iter().map(|part| Vector::Plain(part.clone()).bytes()).sum();
            // Encoding the results copies them.
            if memory.grow(2 * bytes).is_err() {
                return Ok(None);
            }
            context.control.check()?;
            (start, chunk) = (
                end,
                (chunk * CHUNK_BYTES / bytes.max(1))
                    .clamp(1, (8 * chunk).min(context.batch_rows.max(FIRST_CHUNK))),
            );
        }
        let results = encode(
            scratch,
            arrow_select::concat::concat(&parts.iter().map(|part| &**part).collect_vec())?,
        )?;
        memory.resize(memory.bytes() / 2)?;
        let failures = (!failures.is_empty()).then(|| {
            let mut failing = Mask::none(codes);
            failures.keys().for_each(|code| failing.set(*code, true));
            (CodeSet::new(context.isa, failing), failures)
        });
        Ok(Some(Self { results, failures, _memory: memory }))
    }

    fn apply(&self, scratch: Scratch<'_>, codes: Codes<'_>) -> Result<Vector> {
        if let Some((failing, errors)) = &self.failures {
            let mut reached = scratch.mask(codes.len());
            filter::keep_set(scratch.isa, codes, failing, &mut reached)?;
            if let Some(error) = reached.rows().find_map(|row| errors.get(&codes.get(row)?)) {
                return Err(error.clone().into());
            }
        }
        Selection::List(codes).of(scratch, &self.results)
    }
}

/// Appends the results for `codes`. A stretch that fails is halved until the failing entries stand
/// alone; those give NULL.
fn evaluate(
    expr: &Expr,
    entries: &ArrayRef,
    codes: Range<usize>,
    parts: &mut Vec<ArrayRef>,
    failures: &mut BTreeMap<usize, sigla_planner::Error>,
) {
    let values = entries.slice(codes.start, codes.len());
    match expr
        .evaluate(&|_| Ok(values.clone()), codes.len())
        .and_then(|it| it.into_array(codes.len()))
    {
        Ok(results) => parts.push(results),
        Err(error) if codes.len() == 1 => {
            failures.insert(codes.start, error);
            parts.push(new_null_array(&expr.data_type, 1));
        }
        Err(_) => {
            let middle = codes.start.midpoint(codes.end);
            evaluate(expr, entries, codes.start..middle, parts, failures);
            evaluate(expr, entries, middle..codes.end, parts, failures);
        }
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
