//! Tests of everything between a logical tree and a checked physical one.

mod catalog;
mod check;
mod equivalence;
mod golden;
mod interpreter;
mod large;
mod meaning;
mod split;
