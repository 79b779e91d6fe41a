//! Predicates as tests that narrow a mask.

mod between;
mod computed;
mod conjunction;
mod cutoff;
mod hint;
mod member;
mod settings;
mod survivors;
mod verdict;

pub(super) use conjunction::{Conjunction, CutoffTest};
pub(super) use cutoff::Cutoff;
pub(super) use hint::Hint;
pub(super) use member::KeySet;
pub(super) use survivors::Survivors;
pub(super) use verdict::Verdict;
