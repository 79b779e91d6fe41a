//! The conditions by which a join can find its matches without trying every pair of rows.

use super::predicate::{conjuncts, original};
use crate::ColumnId;
use crate::expr::{Comparison, Expr, Op};

/// Each alternative has an index of its own, so a longer disjunction is tested on pairs.
const MAX_ALTERNATIVES: usize = 16;

/// Tells the left side's columns from the right side's.
pub(crate) type IsLeft<'a> = &'a dyn Fn(ColumnId) -> bool;

/// A comparison of an expression of the left side with one of the right side.
#[derive(Clone, Copy)]
pub(crate) struct Sides<'a> {
    pub left: &'a Expr,
    pub comparison: Comparison,
    pub right: &'a Expr,
}

/// An inequality, or else one of some conditions that each read just one side.
pub(super) struct Range<'a> {
    pub sides: Sides<'a>,
    /// Those of the left side, and those of the right side.
    pub open: [Vec<&'a Expr>; 2],
}

fn reads_one_side(expr: &Expr, left: bool, is_left: IsLeft) -> bool {
    !expr.is_column_free() && expr.reads_only(&|id| is_left(id) == left) && expr.is_deterministic()
}

impl<'a> Sides<'a> {
    pub fn of(condition: &'a Expr, is_left: IsLeft) -> Option<Self> {
        match (&original(condition).op, &original(condition).args[..]) {
            (Op::Compare(comparison), [a, b]) => Self::between(a, *comparison, b, is_left),
            _ => None,
        }
    }

    fn between(a: &'a Expr, comparison: Comparison, b: &'a Expr, is_left: IsLeft) -> Option<Self> {
        [(a, comparison, b), (b, comparison.mirrored(), a)]
            .map(|(left, comparison, right)| Self { left, comparison, right })
            .into_iter()
            .find(|it| {
                reads_one_side(it.left, true, is_left) && reads_one_side(it.right, false, is_left)
            })
    }

    /// The sides of `condition`, if a join can use it as a key.
    pub fn of_equality(condition: &'a Expr, is_left: IsLeft) -> Option<Self> {
        Self::of(condition, is_left).filter(Self::is_equality)
    }

    pub fn is_equality(&self) -> bool {
        matches!(self.comparison, Comparison::Equal | Comparison::NotDistinct)
    }

    pub fn is_inequality(&self) -> bool {
        self.comparison != self.comparison.mirrored()
    }

    /// Whether the left side must be the lesser.
    pub fn is_less(&self) -> bool {
        matches!(self.comparison, Comparison::Less | Comparison::LessOrEqual)
    }
}

/// The keys of each branch, if `condition` is a disjunction whose branches all have some.
pub(super) fn alternatives<'a>(
    condition: &'a Expr,
    is_left: IsLeft,
) -> Option<Vec<Vec<Sides<'a>>>> {
    let keys = |branch: &'a Expr| {
        let keys = conjuncts(branch).iter().filter_map(|it| Sides::of_equality(it, is_left));
        Some(keys.collect::<Vec<_>>()).filter(|keys| !keys.is_empty())
    };
    match (&original(condition).op, &original(condition).args[..]) {
        (_, all) if all.len() > MAX_ALTERNATIVES => None,
        (Op::Or, branches) => branches.iter().map(keys).collect(),
        (Op::In, [value, items @ ..]) => {
            let key = |item| Some(vec![Sides::between(value, Comparison::Equal, item, is_left)?]);
            items.iter().map(key).collect()
        }
        _ => None,
    }
}

impl<'a> Range<'a> {
    pub fn of(condition: &'a Expr, is_left: IsLeft) -> Option<Self> {
        let condition = original(condition);
        let terms = if condition.op == Op::Or {
            &condition.args[..]
        } else {
            std::slice::from_ref(condition)
        };
        let (mut sides, mut open) = (None, [Vec::new(), Vec::new()]);
        for term in terms {
            match [true, false].into_iter().position(|left| reads_one_side(term, left, is_left)) {
                Some(side) => open[side].push(term),
                None if sides.is_none() => sides = Some(Sides::of(term, is_left)?),
                None => return None,
            }
        }
        let sides = sides.filter(|it| it.is_inequality() && !it.left.data_type.is_nested())?;
        Some(Self { sides, open })
    }
}

/// Whether a join on `condition` need not try every pair of rows.
pub(super) fn is_indexed(condition: &Expr, is_left: IsLeft) -> bool {
    Sides::of_equality(condition, is_left).is_some()
        || Range::of(condition, is_left).is_some()
        || alternatives(condition, is_left).is_some()
}
