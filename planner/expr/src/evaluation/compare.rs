//! Comparisons and `IN` on arrays.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_arith::boolean::or_kleene;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_ord::cmp;
use arrow_ord::ord::make_comparator;
use arrow_schema::SortOptions;
use sigla_kernels::{Mask, strings};

use crate::call::Call;
use crate::expr::{Comparison, LiteralSet};
use crate::function::Operand;
use crate::types::comparison_key;
use crate::{Result, Scalar};

/// Up to this many values, a vectorised comparison with each beats a lookup for each row.
const SHORT_LIST: usize = 8;

pub(crate) fn compare(
    comparison: Comparison,
    left: &Operand,
    right: &Operand,
    call: &Call,
) -> Result<BooleanArray> {
    let rows = call.rows;
    if left.data_type().is_nested() {
        return compare_lists(comparison, left, right, rows);
    }
    if let (Operand::Array(texts), Operand::Constant(constant)) = (left, right)
        && let Some((texts, comparison)) = texts.as_string_view_opt().zip(comparison.kernel())
        && let Some(constant) = constant.as_string_view_opt().filter(|it| it.is_valid(0))
    {
        let (isa, mut holds) = (call.scratch().isa, Mask::all(texts.len()));
        strings::keep_compared(isa, comparison, texts, constant.value(0).as_bytes(), &mut holds)?;
        return Ok(BooleanArray::new(holds.into(), texts.nulls().cloned()));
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

/// Compares element by element. A NULL element equals itself and is above all others.
fn compare_lists(
    comparison: Comparison,
    left: &Operand,
    right: &Operand,
    rows: usize,
) -> Result<BooleanArray> {
    let options = SortOptions { descending: false, nulls_first: false };
    let keys = [left, right].map(|side| comparison_key(side.values()));
    let order = make_comparator(&keys[0], &keys[1], options)?;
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

/// Whether the first argument is among `literals` or the other arguments.
pub(super) fn in_list(call: &Call, literals: &[&Scalar]) -> Result<BooleanArray> {
    let (value, others, rows) = (&call.args[0].to_array(call.rows)?, &call.args[1..], call.rows);
    let set = (literals.len() > SHORT_LIST).then(|| LiteralSet::new(literals.iter().copied()));
    let (mut result, unchecked) = match set.flatten() {
        Some(set) => (set.test(value)?, &[][..]),
        None => (BooleanArray::new(BooleanBuffer::new_unset(rows), None), literals),
    };
    let value = Operand::Array(Arc::clone(value));
    let constants = unchecked.iter().map(|literal| Operand::Constant(literal.to_array()));
    for candidate in constants.chain(others.iter().cloned()) {
        call.spend(rows + candidate.bytes(1))?;
        result = or_kleene(&result, &compare(Comparison::Equal, &value, &candidate, call)?)?;
    }
    Ok(result)
}
