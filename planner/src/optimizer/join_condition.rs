//! The conditions by which a join can find its matches without trying every pair of rows.
//!
//! An equality of the two sides is a key of a hash join. An inequality is a [`Range`], for an index
//! that is sorted by its bound. A disjunction has [alternatives](Alternative) if each branch narrows
//! the pairs, and each then gets an index of its own. Join ordering and lowering both ask here, so
//! that a join is costed as it will be run.

use super::predicate::{conjuncts, original};
use super::side::{IsLeft, Side};
use crate::expr::{Comparison, Expr, Op};

/// Each alternative has an index of its own, so a longer disjunction is tested on pairs.
const MAX_ALTERNATIVES: usize = 16;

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

/// One branch of a disjunction.
pub(super) enum Alternative<'a> {
    Keys(Vec<Sides<'a>>),
    /// With no key, it pairs the rows that meet these conditions of the left side, and of the right.
    Rows([Vec<&'a Expr>; 2]),
}

/// Those of `conditions` that read only the left side, and those that read only the right.
pub(super) fn one_sided<'a>(conditions: &'a [Expr], is_left: IsLeft) -> [Vec<&'a Expr>; 2] {
    Side::BOTH
        .map(|side| conditions.iter().filter(|it| reads_one_side(it, side, is_left)).collect())
}

fn reads_one_side(expr: &Expr, side: Side, is_left: IsLeft) -> bool {
    !expr.is_column_free()
        && expr.reads_only(&|id| Side::of(id, is_left) == side)
        && expr.is_deterministic()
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
                reads_one_side(it.left, Side::Left, is_left)
                    && reads_one_side(it.right, Side::Right, is_left)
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

/// The branches of `condition`, if it is a disjunction that has a key, and each narrows the pairs.
pub(super) fn alternatives<'a>(
    condition: &'a Expr,
    is_left: IsLeft,
) -> Option<Vec<Alternative<'a>>> {
    let alternative = |branch: &'a Expr| {
        let keys = conjuncts(branch).iter().filter_map(|it| Sides::of_equality(it, is_left));
        match (keys.collect::<Vec<_>>(), one_sided(conjuncts(branch), is_left)) {
            (keys, _) if !keys.is_empty() => Some(Alternative::Keys(keys)),
            (_, rows) => rows.iter().any(|it| !it.is_empty()).then_some(Alternative::Rows(rows)),
        }
    };
    let all: Option<Vec<_>> = match (&original(condition).op, &original(condition).args[..]) {
        (_, all) if all.len() > MAX_ALTERNATIVES => None,
        (Op::Or, branches) => branches.iter().map(alternative).collect(),
        (Op::In, [value, items @ ..]) => {
            let key = |item| Sides::between(value, Comparison::Equal, item, is_left);
            items.iter().map(|item| Some(Alternative::Keys(vec![key(item)?]))).collect()
        }
        _ => None,
    };
    all.filter(|all| all.iter().any(|it| matches!(it, Alternative::Keys(_))))
}

impl<'a> Range<'a> {
    /// How likely it is to leave few pairs together with `other`. Two in opposite directions enclose a
    /// range, above all if they bound the same value.
    pub fn affinity(&self, other: &Self) -> impl Ord + use<> {
        let (a, b) = (&self.sides, &other.sides);
        let is_shared =
            a.left.columns() == b.left.columns() || a.right.columns() == b.right.columns();
        (a.is_less() != b.is_less(), is_shared, a.left.data_type == b.left.data_type)
    }

    pub fn of(condition: &'a Expr, is_left: IsLeft) -> Option<Self> {
        let condition = original(condition);
        let terms = if condition.op == Op::Or {
            &condition.args[..]
        } else {
            std::slice::from_ref(condition)
        };
        let (mut sides, mut open) = (None, [Vec::new(), Vec::new()]);
        for term in terms {
            match Side::BOTH.into_iter().find(|side| reads_one_side(term, *side, is_left)) {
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
