//! The settings that change a plan.

/// How to plan. No setting changes an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Whether strings run as dictionary codes at all.
    pub cbo_enable_low_cardinality_optimize: bool,
    /// Whether arrays, and expressions over derived dictionaries, run on codes too.
    pub low_cardinality_optimize_v2: bool,
    /// Whether arrays of strings run on codes.
    pub array_low_cardinality_optimize: bool,
    /// Whether a query by primary key skips the optimizer and probes the index.
    pub enable_short_circuit: bool,
    /// The most keys that such a query may look up.
    pub short_circuit_max_keys: usize,
    /// Whether the result's strings stay encoded, which leaves out the last `Decode`.
    pub keep_dictionaries: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            cbo_enable_low_cardinality_optimize: true,
            low_cardinality_optimize_v2: true,
            array_low_cardinality_optimize: true,
            enable_short_circuit: true,
            short_circuit_max_keys: 2048,
            keep_dictionaries: false,
        }
    }
}
