//! Workloads of sigla and of its peers, which one benchmark times and another counts.

mod aggregate;
mod case;
mod data;
mod decode;
mod dictionary;
mod filter;
mod join;
mod numbers;
mod partition;
mod probe;
#[cfg(feature = "runtime")]
mod queries;
mod sort;
mod strings;

pub use case::{Case, Run};

/// Every workload, once for each instruction set of this CPU and once for each peer.
pub fn cases() -> Vec<Case> {
    let mut cases = case::Cases::default();
    for add in [
        filter::add,
        numbers::add,
        decode::add,
        aggregate::add,
        join::add,
        partition::add,
        probe::add,
        sort::add,
        strings::add,
        dictionary::add,
        #[cfg(feature = "runtime")]
        queries::add,
    ] {
        add(&mut cases);
    }
    cases.into()
}
