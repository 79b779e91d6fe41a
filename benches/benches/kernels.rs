//! Wall time of each kernel on each instruction set, beside its peers.

use divan::Bencher;
use sigla_benches::{Case, cases};

/// The system's allocator unmaps large blocks, and then page faults are most of what is timed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[divan::bench(args = cases(), sample_count = 15)]
fn time(bencher: Bencher<'_, '_>, case: &Case) {
    let run = case.prepare();
    bencher.counter(run.rows).bench_local(run.pass);
}

fn main() {
    divan::main();
}
