//! How a batch's values are folded into their groups.

use sigla_kernels::aggregate::{Groups, Strategy};
use sigla_kernels::{Codes, Isa};

use crate::exec::Context;
use crate::kernel::Kernel;

const STRATEGIES: [(Strategy, Kernel); 3] = [
    (Strategy::Registers, Kernel::Registers),
    (Strategy::Replicated, Kernel::ReplicatedArray),
    (Strategy::Dense, Kernel::DenseArray),
];

#[derive(Clone, Copy)]
pub(super) struct Folding {
    pub isa: Isa,
    pub forced: Option<Strategy>,
}

impl Folding {
    pub fn new(context: Context<'_>) -> Self {
        let forced = STRATEGIES.iter().find(|(_, kernel)| context.leash.forced().has(*kernel));
        Self { isa: context.isa, forced: forced.map(|(strategy, _)| *strategy) }
    }

    pub fn groups(self, ids: Codes<'_>) -> Groups<'_> {
        let groups = Groups::new(self.isa, ids);
        self.forced.map_or(groups, |strategy| groups.with_strategy(strategy))
    }

    /// The kernel that counts a long batch of this many groups.
    pub fn kernel(self, groups: usize) -> Kernel {
        let used = match Strategy::for_counting(self.isa, groups) {
            // So many groups leave no choice.
            Strategy::Dense => Strategy::Dense,
            usual => self.forced.unwrap_or(usual),
        };
        let known = STRATEGIES.iter().find(|(strategy, _)| *strategy == used);
        known.map_or(Kernel::DenseArray, |(_, kernel)| *kernel)
    }
}
