//! An expression of one column, evaluated once for each value that the column can have.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::filter::{self, CodeSet};
use sigla_kernels::{Isa, Mask};
use sigla_planner::expr::{Expr, Op};

use super::value::{Value, truth};
use crate::exec::layout::Layout;
use crate::vector::{
    Batch, ByDictionary, Dictionary, Domain, Integers, Selection, Translator, Vector,
};
use crate::{Error, Result};

/// Integers are mapped up to this many values, beyond which the table would leave the cache.
const MAPPED_INTEGERS: usize = 1 << 16;

#[derive(Clone)]
pub(in crate::exec) struct Mapping {
    isa: Isa,
    pub column: usize,
    pub source: Domain,
    translator: Translator,
    /// The result for each code of `source`. Strings and integers are codes of a derived dictionary.
    results: Vector,
    /// The codes for which the expression fails, if there are any.
    failing: Option<Arc<CodeSet>>,
}

impl Mapping {
    /// Maps what the planner marked, and expressions of one integer-like column with few values.
    pub fn new(isa: Isa, expr: &Expr, layout: &Layout) -> Result<Option<Self>> {
        let Ok(id) = expr.columns().into_iter().exactly_one() else { return Ok(None) };
        let (column, field) = (layout.position(id)?, layout.field(id)?);
        let Some(source) = field.domain.clone().filter(|_| !field.data_type().is_nested()) else {
            return Ok(None);
        };
        let worthwhile = match expr.op {
            Op::Mapped => source.has_codes(),
            // Lanes do these faster than a lookup.
            _ if super::lanes::is_arithmetic(expr) => false,
            _ => {
                source.dictionary.bounds().is_some()
                    && source.size() <= MAPPED_INTEGERS.min(layout.rows)
            }
        };
        (worthwhile && expr.is_deterministic())
            .then(|| Self::over(isa, expr, column, source))
            .transpose()
    }

    fn over(isa: Isa, expr: &Expr, column: usize, source: Domain) -> Result<Self> {
        let entries = Selection::Range(0..source.size())
            .of(isa, &Vector::entries(isa, &source.dictionary)?)?
            .to_array(isa)?;
        let (mut parts, mut failing) = (Vec::new(), Mask::none(entries.len()));
        evaluate(expr, &entries, 0..entries.len(), &mut parts, &mut failing);
        let results =
            arrow_select::concat::concat(&parts.iter().map(|part| &**part).collect_vec())?;
        let failing =
            Some(Arc::new(CodeSet::new(isa, failing))).filter(|failing| failing.count() > 0);
        let translator = Translator::new(isa, &source.dictionary);
        Ok(Self { isa, column, source, translator, results: encode(isa, results)?, failing })
    }

    /// The derived dictionary, if the results have one.
    pub fn domain(&self) -> Option<Domain> {
        let Vector::Coded { codes, dictionary } = &self.results else { return None };
        Some(Domain {
            dictionary: dictionary.clone(),
            nullable: codes.codes().bound() > dictionary.len(),
        })
    }

    /// The source's codes for which a condition is true, unless it fails for some.
    pub fn true_codes(&self) -> Result<Option<Mask>> {
        let results = Value::Vector(self.results.clone());
        self.failing.is_none().then(|| truth(self.isa, &results, self.source.size())).transpose()
    }

    pub fn apply(&mut self, batch: &Batch) -> Result<Vector> {
        let codes = self.translator.codes(&batch.columns[self.column])?;
        let codes = codes.codes().with_bound(self.isa, self.source.size())?;
        if let Some(failing) = &self.failing {
            let mut reached = Mask::all(batch.rows);
            filter::keep_set(self.isa, codes, failing, &mut reached)?;
            if reached.count(self.isa) > 0 {
                return Err(Error::value("a row has a value for which the expression fails"));
            }
        }
        Selection::List(codes).of(self.isa, &self.results)
    }
}

/// The position of the strings that `expr` reads, if the planner marked it as mapped.
pub(super) fn marked_column(expr: &Expr, layout: &Layout) -> Option<usize> {
    let id = (expr.op == Op::Mapped).then(|| expr.columns().into_iter().exactly_one().ok())??;
    layout.find(id).filter(|column| *layout.fields()[*column].data_type() == DataType::Utf8View)
}

/// Maps `expr` over the batch's own dictionary, if it has one.
pub(super) fn by_batch(
    isa: Isa,
    expr: &Expr,
    column: usize,
    mappings: &mut ByDictionary<Mapping>,
    batch: &Batch,
) -> Result<Value> {
    let Vector::Coded { dictionary, .. } = &batch.columns[column] else {
        let strings = batch.columns[column].to_array(isa)?;
        return Value::from_operand(expr.evaluate(&|_| Ok(strings.clone()), batch.rows)?);
    };
    let source = || Domain { dictionary: dictionary.clone(), nullable: true };
    mappings
        .get(dictionary, || Mapping::over(isa, expr, column, source()))?
        .apply(batch)
        .map(Value::Vector)
}

/// Appends the results for `codes`. A stretch that fails is halved until the failing entries stand
/// alone; those are marked, and give NULL.
fn evaluate(
    expr: &Expr,
    entries: &ArrayRef,
    codes: Range<usize>,
    parts: &mut Vec<ArrayRef>,
    failing: &mut Mask,
) {
    let values = entries.slice(codes.start, codes.len());
    match expr
        .evaluate(&|_| Ok(values.clone()), codes.len())
        .and_then(|results| results.into_array(codes.len()))
    {
        Ok(results) => parts.push(results),
        Err(_) if codes.len() == 1 => {
            failing.set(codes.start, true);
            parts.push(new_null_array(&expr.data_type, 1));
        }
        Err(_) => {
            let middle = codes.start.midpoint(codes.end);
            evaluate(expr, entries, codes.start..middle, parts, failing);
            evaluate(expr, entries, middle..codes.end, parts, failing);
        }
    }
}

/// A function can merge values and change their order, so its results are sorted and numbered anew.
fn encode(isa: Isa, results: ArrayRef) -> Result<Vector> {
    let encoded = match (results.as_string_view_opt(), Integers::from_array(isa, &results)) {
        (Some(strings), _) => Dictionary::of_strings(isa, strings.iter(), usize::MAX)?,
        (_, Some(integers)) => {
            Dictionary::of_integers(isa, results.data_type().clone(), integers.iter(), usize::MAX)?
        }
        _ => None,
    };
    Ok(match encoded {
        Some((dictionary, codes)) => Vector::Coded { codes, dictionary: Arc::new(dictionary) },
        None => Vector::Plain(results),
    })
}
