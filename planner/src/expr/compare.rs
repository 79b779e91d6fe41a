//! Comparisons and `IN` on arrays.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_arith::boolean::or_kleene;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, IntervalMonthDayNano, NullBuffer};
use arrow_ord::cmp;
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, SortOptions};
use hashbrown::HashSet;

use super::Comparison;
use crate::function::Operand;
use crate::types::{self, calendar, exact};
use crate::{Result, Scalar};

/// Up to this many values, a vectorised comparison with each beats a lookup for each row.
pub(super) const SHORT_LIST: usize = 8;

pub(super) fn compare(
    comparison: Comparison,
    left: &Operand,
    right: &Operand,
    rows: usize,
) -> Result<BooleanArray> {
    if left.data_type().is_nested() {
        return compare_lists(comparison, left, right, rows);
    }
    let kernel = match comparison {
        Comparison::Equal => cmp::eq,
        Comparison::NotEqual => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
        Comparison::Distinct => cmp::distinct,
        Comparison::NotDistinct => cmp::not_distinct,
    };
    let left = if right.is_constant() { &Operand::Array(left.to_array(rows)?) } else { left };
    let key = |array: &ArrayRef| Ok(comparison_key(array));
    Ok(kernel(&left.map(key)?, &right.map(key)?)?)
}

/// Values that Arrow orders as SQL orders the originals. Arrow tells apart the two zeros, the
/// many NaNs, and a month from 30 days.
fn comparison_key(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 => Arc::new(
            array.as_primitive::<Float32Type>().unary::<_, Float64Type>(|x| canonical(x.into())),
        ),
        DataType::Float64 => {
            Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical))
        }
        interval if *interval == types::INTERVAL => {
            let length = |span: IntervalMonthDayNano| {
                let days = i128::from(span.months) * 30 + i128::from(span.days);
                days * calendar::DAY + i128::from(span.nanoseconds)
            };
            let spans = array.as_primitive::<IntervalMonthDayNanoType>();
            Arc::new(spans.unary::<_, Decimal128Type>(length))
        }
        _ => Arc::clone(array),
    }
}

fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::NAN.abs() } else { value + 0.0 }
}

/// Compares element by element. A NULL element equals itself and is above all others.
fn compare_lists(
    comparison: Comparison,
    left: &Operand,
    right: &Operand,
    rows: usize,
) -> Result<BooleanArray> {
    let options = SortOptions { descending: false, nulls_first: false };
    let order = make_comparator(left.values(), right.values(), options)?;
    let holds = match comparison {
        Comparison::Equal | Comparison::NotDistinct => Ordering::is_eq,
        Comparison::NotEqual | Comparison::Distinct => Ordering::is_ne,
        Comparison::Less => Ordering::is_lt,
        Comparison::LessOrEqual => Ordering::is_le,
        Comparison::Greater => Ordering::is_gt,
        Comparison::GreaterOrEqual => Ordering::is_ge,
    };
    let values =
        BooleanBuffer::collect_bool(rows, |row| holds(order(left.index(row), right.index(row))));
    let nulls = match comparison {
        Comparison::Distinct | Comparison::NotDistinct => None,
        _ => Operand::nulls(&[left.clone(), right.clone()], rows),
    };
    Ok(BooleanArray::new(values, nulls))
}

/// `value IN (literals, others)`.
pub(super) fn in_list(
    value: &ArrayRef,
    literals: &[&Scalar],
    others: &[Operand],
) -> Result<BooleanArray> {
    let rows = value.len();
    let found = if literals.len() > SHORT_LIST { look_up(value, literals)? } else { None };
    let (mut result, unchecked) = match found {
        Some(found) => {
            let has_null = literals.iter().any(|literal| literal.is_null());
            let known = has_null.then(|| NullBuffer::new(found.clone()));
            (BooleanArray::new(found, NullBuffer::union(value.nulls(), known.as_ref())), &[][..])
        }
        None => (BooleanArray::new(BooleanBuffer::new_unset(rows), None), literals),
    };
    let value = Operand::Array(Arc::clone(value));
    let constants = unchecked.iter().map(|literal| Operand::Constant(literal.to_array()));
    for candidate in constants.chain(others.iter().cloned()) {
        result = or_kleene(&result, &compare(Comparison::Equal, &value, &candidate, rows)?)?;
    }
    Ok(result)
}

/// Which values are among the literals, if their type can be hashed.
fn look_up(array: &ArrayRef, literals: &[&Scalar]) -> Result<Option<BooleanBuffer>> {
    let (rows, literals) = (array.len(), literals.iter().map(|literal| literal.value()));
    Ok(Some(match array.data_type() {
        DataType::Utf8View => {
            let set: HashSet<_> = literals.filter_map(|value| value.as_str()).collect();
            let texts = array.as_string_view();
            BooleanBuffer::collect_bool(rows, |row| set.contains(texts.value(row)))
        }
        DataType::Float32 | DataType::Float64 => {
            let bits = literals.filter_map(|value| Some(canonical(value.as_float()?).to_bits()));
            let (set, keys): (HashSet<_>, _) = (bits.collect(), comparison_key(array));
            let keys = keys.as_primitive::<Float64Type>().values();
            BooleanBuffer::collect_bool(rows, |row| set.contains(&keys[row].to_bits()))
        }
        other if types::is_integer_like(other) => {
            let set: HashSet<_> = literals.filter_map(|value| value.as_integer()).collect();
            let values = exact::values(array)?;
            BooleanBuffer::collect_bool(rows, |row| set.contains(&values[row]))
        }
        _ => return Ok(None),
    }))
}
