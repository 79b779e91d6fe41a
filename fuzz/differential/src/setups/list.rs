//! The ways to run a query, none of which may change its answer.

use std::sync::Arc;
use std::time::Duration;

use sigla::{Database, DatabaseBuilder, Isa, Kernel, MemoryLimit, Session};

use super::drive::Drive;
use crate::Result;
use crate::scenario::Scenario;

/// Each list has at most one kernel for each kind of work, and every rival is in some list.
const FORCED: [&[Kernel]; 10] = {
    use Kernel::*;
    [
        &[LeadingKeys, Set],
        &[Registers, Bloom],
        &[ReplicatedArray, Computed],
        &[DenseArray, Radix, RangeTable],
        &[HashOfWords, TableOfWords, RangeTable],
        &[HashOfBytes, TableOfBytes, RadixOfBytes],
        &[HashOfWords, Partitions],
        &[HashOfBytes, RadixOfBytes, Partitions],
        &[Spill],
        &[Spill, HashOfBytes, TableOfBytes, Partitions],
    ]
};

/// Enough for a few of the tiny batches, and for most of what cannot be spilled.
const TINY_BYTES: usize = 256 << 10;

/// A database of its own, with the scenario's tables.
pub(super) struct Setup {
    pub name: String,
    pub session: Session,
    pub drive: Drive,
    pub memory: Memory,
}

/// Whether a query may be refused for want of memory.
#[derive(PartialEq)]
pub(super) enum Memory {
    Ample,
    /// Only an enormous one may.
    Bounded,
    /// Any may that cannot spill.
    Tiny,
}

pub(super) fn all(scenario: &Scenario) -> Result<Vec<Setup>> {
    let rows = scenario.tables.iter().map(|table| table.rows.num_rows()).max().unwrap_or(0);
    let usual = || Database::builder().threads(1).low_cardinality_threshold(scenario.threshold);
    // Odd sizes, so that batches straddle the words of masks.
    let tiny = || usual().batch_rows((rows / 40) | 3).segment_rows((rows / 7) | 5);
    let setup =
        |name: &str, builder, settings: &[&str]| Setup::new(scenario, name, builder, settings);

    let mut setups = vec![
        setup("defaults", usual(), &[])?,
        setup(
            "no rewrite, no short circuit",
            usual(),
            &["cbo_enable_low_cardinality_optimize = false", "enable_short_circuit = false"],
        )?,
        setup("tiny batches and segments on 3 threads", tiny().threads(3), &[])?,
        setup(
            "first rewrite on 2 threads",
            usual().threads(2).segment_rows((rows / 3) | 1),
            &["low_cardinality_optimize_v2 = false"],
        )?,
        setup(
            "small dictionaries, none cached, plain arrays",
            tiny().batch_rows(1000).low_cardinality_threshold(8).dictionary_cache_bytes(0),
            &["array_low_cardinality_optimize = false", "keep_dictionaries = true"],
        )?,
    ];
    // The first finds the queries that are too large to compare.
    super::bound_memory(&mut setups[0].session);
    setups[0].memory = Memory::Bounded;
    for (name, drive) in [
        ("stepped by a host in random order", Drive::Stepped),
        ("split into partial and final", Drive::Split),
        ("serialized and read back", Drive::Serialized),
        ("tables as inputs with dictionaries of their own", Drive::Inputs),
        ("tables as Parquet files and Arrow batches in place", Drive::Sources),
    ] {
        let mut driven = Setup { drive, ..setup(name, tiny(), &[])? };
        driven.session.set_time_slice(Duration::ZERO);
        setups.push(driven);
    }
    let name = "tables as views of CSV files and of folders";
    setups.push(Setup {
        drive: Drive::Files,
        memory: Memory::Bounded,
        ..setup(name, usual(), &[])?
    });
    let mut short = setup("a tiny budget", tiny().threads(2), &[])?;
    starve(&mut short.session);
    setups.push(Setup { drive: Drive::Stepped, memory: Memory::Tiny, ..short });
    for kernels in FORCED {
        let builder = usual().threads(2).segment_rows((rows / 2) | 1);
        let mut forced = setup(&format!("{kernels:?} forced"), builder, &[])?;
        forced.session.force_kernels(kernels);
        forced.session.set_profiling(true);
        setups.push(forced);
    }
    for isa in Isa::available().filter(|isa| *isa != Isa::detect()) {
        let builder = usual().isa(isa).segment_rows((rows / 2) | 1);
        setups.push(setup(isa.name(), builder, &["keep_dictionaries = true"])?);
    }
    Ok(setups)
}

/// Gives the session the tiny budget.
pub(super) fn starve(session: &mut Session) {
    session.set_memory_budget(Some(Arc::new(MemoryLimit::new(TINY_BYTES))));
}

impl Setup {
    fn new(
        scenario: &Scenario,
        name: &str,
        builder: DatabaseBuilder,
        settings: &[&str],
    ) -> Result<Self> {
        let mut session = scenario.load(builder)?.session();
        for setting in settings {
            session.execute(&format!("SET {setting}"))?;
        }
        Ok(Self { name: name.to_owned(), session, drive: Drive::Whole, memory: Memory::Ample })
    }
}
