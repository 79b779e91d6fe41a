//! Predicates as tests that narrow a mask.

mod between;
mod computed;
mod conjunction;
mod cutoff;
mod member;
mod runtime;
mod selector;
mod test;
mod verdict;

pub(super) use self::conjunction::Conjunction;
pub(super) use self::cutoff::Cutoff;
pub(super) use self::member::KeySet;
pub(super) use self::runtime::{Condition, RuntimeFilter};
pub(super) use self::selector::Selector;
pub(super) use self::verdict::Verdict;
