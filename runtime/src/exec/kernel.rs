//! The ways in which an operator can do its work, and how tests force one.

macro_rules! kernels {
    ($($kernel:ident: $name:literal,)*) => {
        /// A way in which an operator can do its work. The list may change with any release.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Kernel {
            $(#[doc = $name] $kernel,)*
        }

        impl Kernel {
            /// Every kernel.
            pub const ALL: &[Self] = &[$(Self::$kernel,)*];

            /// What a profile calls it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kernel => $name,)*
                }
            }
        }
    };
}

kernels! {
    KeyProbe: "key probe",
    Range: "range",
    Set: "set",
    Bloom: "bloom",
    Cutoff: "cutoff",
    Mapped: "mapped",
    Choice: "choice of codes",
    Computed: "computed",
    LeadingKeys: "dense array of leading keys",
    Registers: "registers",
    ReplicatedArray: "replicated array",
    DenseArray: "dense array",
    HashOfWords: "hash of words",
    HashOfBytes: "hash of bytes",
    Partitions: "partitions",
    AllPairs: "all pairs",
    DirectTable: "direct table",
    TableOfWords: "table of words",
    TableOfBytes: "table of bytes",
    RangeTable: "range table",
    TopN: "top-n",
    Counting: "counting",
    Radix: "radix",
    RadixOfBytes: "radix of bytes",
    Spill: "spill",
}

/// Kernels that can do the same work, each more general than those before it.
const RIVALS: &[&[Kernel]] = {
    use Kernel::*;
    &[
        &[Range, Set, Computed],
        &[Set, Bloom],
        &[LeadingKeys, Registers, ReplicatedArray, DenseArray, HashOfWords, HashOfBytes],
        &[DirectTable, TableOfWords, TableOfBytes],
        &[Counting, Radix, RadixOfBytes],
        &[TopN, Radix],
    ]
};

/// Kernels that are used wherever they can work. Outside tests there are none.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Forced {
    chosen: u32,
    declined: u32,
}

const _: () = assert!(Kernel::ALL.len() <= u32::BITS as usize);

impl Forced {
    pub fn new(kernels: &[Kernel]) -> Self {
        let bits = |kernels: &[Kernel]| kernels.iter().fold(0, |all, one| all | 1 << *one as u32);
        let overtaken = RIVALS.iter().filter_map(|rivals| {
            Some(bits(&rivals[..rivals.iter().rposition(|rival| kernels.contains(rival))?]))
        });
        Self { chosen: bits(kernels), declined: overtaken.fold(0, |all, some| all | some) }
    }

    pub fn has(self, kernel: Kernel) -> bool {
        self.chosen >> kernel as u32 & 1 == 1
    }

    /// Whether no more general rival is forced.
    pub fn allows(self, kernel: Kernel) -> bool {
        self.declined >> kernel as u32 & 1 == 0
    }
}
