//! What is known of a column's values, and selectivity: the share of rows that a predicate keeps.
//!
//! The formulas are those of System R. An equality keeps one distinct value's share, an inequality the
//! part of the column's range that it leaves, and `AND` and `OR` combine shares as if they were
//! independent. Each conjunct narrows its column's estimate for the next, so that two bounds make one
//! range. Where nothing is known, a fixed guess stands in.

use arrow_schema::DataType;
use hashbrown::HashMap;

use crate::expr::{Comparison, Division, Expr, Op, Step, Steps};
use crate::{ColumnId, ColumnStatistics, DictionaryStatus, Value};

/// The guess for an inequality that no range decides.
const INEQUALITY: f64 = 0.3;
/// The guess for an equality of a computed value, or for a function such as `LIKE`. It also serves
/// for a bound on an aggregate, which is mostly there to find outliers.
const RARE: f64 = 0.1;
/// Two ranges count as one if what they share is at least this part of all that they cover.
const SAME_RANGE: f64 = 0.9;

/// What is estimated of one column's values.
#[derive(Clone, Copy, Debug)]
pub(super) struct ColumnEstimate {
    /// How many values its rows are drawn from. Predicates on other columns leave this alone.
    pub domain: f64,
    /// How many of those values are left at most.
    pub distinct: f64,
    /// The share of rows that are NULL.
    pub nulls: f64,
    /// The stretch of the number line that the values cover.
    pub range: Option<(f64, f64)>,
    /// Whether these figures come from statistics, and are more than upper bounds.
    pub measured: bool,
    /// The hash of the commonest value, and its share of the rows.
    pub mode: Option<(u64, f64)>,
}

/// Gives each column's estimate.
pub(super) type ColumnEstimates<'a> = &'a dyn Fn(ColumnId) -> ColumnEstimate;

impl ColumnEstimate {
    pub fn at_most(distinct: f64) -> Self {
        let distinct = distinct.max(1.0);
        Self { domain: distinct, distinct, nulls: 0.0, range: None, measured: false, mode: None }
    }

    pub fn measured(statistics: &ColumnStatistics, rows: f64) -> Self {
        let ends = statistics.range.as_ref().map(|(min, max)| (min.value(), max.value()));
        let range = ends.and_then(|(min, max)| Some((extent(min)?.0, extent(max)?.1)));
        let integers = range.filter(|_| matches!(ends, Some((Value::Integer(_), _))));
        let dictionary = match statistics.dictionary {
            DictionaryStatus::Global { values } => Some(values),
            _ => None,
        };
        let counts = statistics.distinct.into_iter().chain(dictionary).map(|count| count as f64);
        let distinct = counts.chain(integers.map(|(start, end)| end - start)).fold(rows, f64::min);
        let nulls = (statistics.nulls as f64 / rows.max(1.0)).min(1.0);
        Self { nulls, range, measured: true, ..Self::at_most(distinct) }
    }

    /// The estimate of an expression's results.
    pub fn of(expr: &Expr, estimates: ColumnEstimates) -> Self {
        match (&expr.op, &expr.args[..]) {
            (Op::Column(id), _) => estimates(*id),
            (Op::Cast, [from]) if from.data_type.is_integer() && expr.data_type.is_integer() => {
                Self::of(from, estimates)
            }
            (Op::Try, [value]) => Self::of(value, estimates),
            _ if expr.data_type == DataType::Boolean => Self::at_most(2.0),
            (Op::Case, args) => {
                let results = args.chunks(2).filter_map(<[Expr]>::last);
                Self::at_most(results.map(|result| Self::of(result, estimates).distinct).sum())
            }
            _ if !expr.is_deterministic() => Self::at_most(f64::MAX),
            _ => {
                let mut columns = HashMap::new();
                expr.for_each_column(&mut |id| _ = columns.insert(id, estimates(id).distinct));
                let values = Self::at_most(columns.values().product::<f64>().min(f64::MAX));
                Self::of_steps(expr, estimates)
                    .filter(|it| it.distinct <= values.distinct)
                    .unwrap_or(values)
            }
        }
    }

    /// The estimate of arithmetic with constants, or of a function of a timestamp's day.
    fn of_steps(expr: &Expr, estimates: ColumnEstimates) -> Option<Self> {
        if let Some(at) = expr.reads_day_of().filter(|_| expr.only_column().is_some()) {
            let day = expr.args[at].clone().cast(&DataType::Date32).ok()?;
            return Some(Self::at_most(Self::of(&day, estimates).distinct));
        }
        let Steps { argument, steps } = expr.as_steps()?;
        let mut estimated = Self { mode: None, ..Self::of(&expr.args[argument], estimates) };
        for step in steps {
            let each = |apply: &dyn Fn(f64) -> f64| {
                estimated.range.map(|(a, b)| {
                    (apply(a).min(apply(b - 1.0)), apply(a).max(apply(b - 1.0)) + 1.0)
                })
            };
            estimated.range = match step {
                Step::Add(constant) => each(&|value| value + constant as f64),
                Step::Multiply(constant) => each(&|value| value * constant as f64),
                Step::Divide(Division::Remainder | Division::Modulo, by) => Some((0.0, by as f64)),
                Step::Divide(_, by) => each(&|value| (value / by as f64).floor()),
            };
            let width = estimated.range.map_or(f64::MAX, |(start, end)| (end - start).max(1.0));
            (estimated.domain, estimated.distinct) =
                (estimated.domain.min(width), estimated.distinct.min(width));
        }
        Some(estimated)
    }

    /// The share of pairs with rows of `other` in which both have the commonest value.
    pub fn common_pairs(&self, other: &Self) -> f64 {
        self.mode.zip(other.mode).filter(|(a, b)| a.0 == b.0).map_or(0.0, |(a, b)| a.1 * b.1)
    }

    /// The share of rows that equal one of `count` values.
    fn share_of_values(&self, count: usize) -> f64 {
        let each = if self.measured { 1.0 / self.domain } else { RARE.max(1.0 / self.domain) };
        (each * count as f64).min(1.0) * (1.0 - self.nulls)
    }

    /// The part of the range for which `value <comparison> bound` holds.
    fn clipped(&self, comparison: Comparison, bound: &Expr) -> Option<(f64, f64)> {
        let ((start, end), (before, after)) = (self.range?, extent(bound.literal_value()?)?);
        Some(match comparison {
            Comparison::Less => (start, end.min(before)),
            Comparison::LessOrEqual => (start, end.min(after)),
            Comparison::Greater => (start.max(after), end),
            Comparison::GreaterOrEqual => (start.max(before), end),
            _ => return None,
        })
    }

    /// Among how many values a value of this column and one of `other` have to meet.
    pub fn shared_domain(&self, other: &Self) -> f64 {
        // Columns that cover one range are a key and a reference to it. Both counts are upper
        // bounds of the same number, so the lower is the better.
        let same_range = self.range.zip(other.range).is_some_and(|(a, b)| {
            a.1.min(b.1) - a.0.max(b.0) >= SAME_RANGE * (a.1.max(b.1) - a.0.min(b.0))
        });
        if same_range { self.domain.min(other.domain) } else { self.domain.max(other.domain) }
    }
}

/// Where a number starts and ends on the number line. An exact number is one unit wide.
fn extent(value: &Value) -> Option<(f64, f64)> {
    match *value {
        Value::Integer(value) => Some((value as f64, value as f64 + 1.0)),
        Value::Float(value) if value.abs() < f64::MAX / 2.0 => Some((value, value)),
        _ => None,
    }
}

/// Reads a comparison as `value <comparison> constant`.
fn against_constant(predicate: &Expr) -> Option<(&Expr, Comparison, &Expr)> {
    match (&predicate.op, &predicate.args[..]) {
        (Op::Compare(comparison), [a, b]) if b.is_column_free() => Some((a, *comparison, b)),
        (Op::Compare(comparison), [a, b]) if a.is_column_free() => {
            Some((b, comparison.mirrored(), a))
        }
        _ => None,
    }
}

/// The share of rows for which all `predicates` hold, and the estimates that they narrow.
///
/// Each predicate is judged on what the earlier ones left, so two bounds make one range.
pub(super) fn conjunction<'a>(
    predicates: impl IntoIterator<Item = &'a Expr>,
    estimates: ColumnEstimates,
) -> (f64, HashMap<ColumnId, ColumnEstimate>) {
    let mut narrowed: HashMap<ColumnId, ColumnEstimate> = HashMap::new();
    let mut total = 1.0;
    for predicate in predicates {
        let current = |id| narrowed.get(&id).copied().unwrap_or_else(|| estimates(id));
        let share = selectivity(predicate, &current);
        total *= share;
        if let Some(id) = predicate.only_column() {
            let old = current(id);
            let range = against_constant(predicate)
                .filter(|(value, ..)| value.as_column().is_some())
                .and_then(|(_, comparison, bound)| old.clipped(comparison, bound));
            let (domain, distinct) =
                ((old.domain * share).max(1.0), (old.distinct * share).max(1.0));
            let range = range.or(old.range);
            narrowed.insert(
                id,
                ColumnEstimate { domain, distinct, nulls: 0.0, range, mode: None, ..old },
            );
        }
    }
    (total, narrowed)
}

/// The share of rows for which `predicate` holds.
pub(super) fn selectivity(predicate: &Expr, estimates: ColumnEstimates) -> f64 {
    let share = match (&predicate.op, &predicate.args[..]) {
        (Op::Literal(scalar), _) => f64::from(*scalar.value() == Value::Boolean(true)),
        (Op::And | Op::Early, args) => conjunction(args, estimates).0,
        (Op::Or, args) => {
            1.0 - args.iter().map(|arg| 1.0 - selectivity(arg, estimates)).product::<f64>()
        }
        (Op::Not, [arg]) => 1.0 - selectivity(arg, estimates),
        (Op::IsNull, [arg]) => match ColumnEstimate::of(arg, estimates) {
            estimated if estimated.measured => estimated.nulls,
            _ => RARE,
        },
        (Op::In, [value, items @ ..]) => {
            ColumnEstimate::of(value, estimates).share_of_values(items.len())
        }
        (Op::InSet(set), [value]) => {
            ColumnEstimate::of(value, estimates).share_of_values(set.count())
        }
        (Op::Compare(comparison), [a, b]) => {
            let constant = against_constant(predicate);
            let estimated = ColumnEstimate::of(constant.map_or(a, |(value, ..)| value), estimates);
            let equal = || match constant {
                Some(_) => estimated.share_of_values(1),
                None => 1.0 / estimated.shared_domain(&ColumnEstimate::of(b, estimates)),
            };
            match (comparison, constant) {
                (Comparison::Equal | Comparison::NotDistinct, _) => equal(),
                (Comparison::NotEqual | Comparison::Distinct, _) => 1.0 - equal(),
                (_, Some((_, comparison, bound))) => share_in_bound(&estimated, comparison, bound),
                (_, None) => INEQUALITY,
            }
        }
        (Op::Call(_), _) => RARE,
        _ => 0.5,
    };
    share.clamp(0.0, 1.0)
}

fn share_in_bound(estimated: &ColumnEstimate, comparison: Comparison, bound: &Expr) -> f64 {
    match estimated.range.zip(estimated.clipped(comparison, bound)) {
        Some(((start, end), (from, to))) if start < end => {
            (to - from) / (end - start) * (1.0 - estimated.nulls)
        }
        _ if estimated.measured => INEQUALITY,
        _ => RARE,
    }
}
