//! Joins on a unique key, in which half the probes match, beside a hashbrown join.

use hashbrown::HashMap;
use sigla_kernels::join::{Bloom, Chains, DirectTable, HashTable, Matches, present_codes};
use sigla_kernels::join::{RangeMatches, RangeTable, Wanted};
use sigla_kernels::{CodeBuffer, Indices, Isa, OneThread};

use crate::case::{BATCH, Cases, ROWS, Run};
use crate::data::{self, Width};
use crate::filter::narrowing;

pub(crate) fn add(cases: &mut Cases) {
    for size in [10_000, 4_000_000] {
        builds(cases, size);
        probes(cases, size);
    }
    cases.kernel("present_codes/60000/u16", |_| {
        let codes = Width::Narrowest.codes(ROWS, 60_000);
        Run::new(ROWS, move || present_codes(&OneThread, codes.codes()).unwrap())
    });
    cases.kernel("range_probe/1000", range_probe);
    cases.kernel("concat_codes/u16", |isa| {
        let codes = Width::Narrowest.codes(BATCH, 60_000);
        Run::new(ROWS, move || {
            CodeBuffer::concat(isa, &OneThread, &[codes.codes(); ROWS / BATCH]).unwrap()
        })
    });
}

/// Finds the one of a thousand intervals that holds each point.
fn range_probe(isa: Isa) -> Run {
    let starts: Vec<i64> = (0..1000).map(|it| it * 1000).collect();
    let ends: Vec<i64> = starts.iter().map(|start| start + 999).collect();
    let (keys, points) = (direct(isa, CodeBuffer::repeat(0, 1000).unwrap()), data::integers());
    let (order, heads) = (Indices::of_range(0..1000).unwrap(), keys.chains().heads().0);
    let table = RangeTable::new(order, &heads, &starts, Some(&ends)).unwrap();
    let mut firsts = Matches::default();
    keys.probe(isa, CodeBuffer::repeat(0, BATCH).unwrap().codes(), &mut firsts).unwrap();
    let (mut matches, mut probe, mut build) = <(RangeMatches, Indices, Indices)>::default();
    Run::batched(move |rows| {
        table
            .probe(&firsts, (&points[rows.clone()], &points[rows]), Wanted::All, &mut matches)
            .unwrap();
        matches.next_pairs(&table, BATCH, &mut probe, &mut build);
    })
}

/// Half of the keys below `2 * size`, in no order.
fn build_keys(size: usize) -> Vec<u32> {
    let mut keys: Vec<_> = (0..2 * size as u32).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut keys);
    keys.truncate(size);
    keys
}

fn build_codes(size: usize) -> CodeBuffer {
    Indices::new(Isa::SCALAR, build_keys(size), 2 * size).unwrap().into()
}

fn words(keys: Vec<u32>) -> Vec<u64> {
    keys.into_iter().map(u64::from).collect()
}

fn direct(isa: Isa, keys: CodeBuffer) -> DirectTable {
    DirectTable::new(isa, &OneThread, keys.codes()).unwrap()
}

fn hashed(isa: Isa, keys: Vec<u64>) -> HashTable {
    HashTable::new(isa, &OneThread, keys).unwrap()
}

fn map(keys: &[u64]) -> HashMap<u64, u32> {
    keys.iter().copied().zip(0..).collect()
}

fn builds(cases: &mut Cases, size: usize) {
    cases.kernel(&format!("join_build/{size}/direct"), move |isa| {
        let keys = build_codes(size);
        Run::new(size, move || direct(isa, keys.clone()))
    });
    cases.kernel(&format!("join_build/{size}/hash"), move |isa| {
        let keys = words(build_keys(size));
        Run::new(size, move || hashed(isa, keys.clone()))
    });
    cases.kernel(&format!("join_build/{size}/bloom"), move |_| {
        let keys = words(build_keys(size));
        Run::new(size, move || Bloom::new(&OneThread, &keys).unwrap())
    });
    cases.single(&format!("join_build/{size}/hashbrown"), move || {
        let keys = words(build_keys(size));
        Run::new(size, move || map(&keys))
    });
}

/// The rows of both sides that a batch pairs up.
#[derive(Default)]
struct Pairs {
    matches: Matches,
    probe: Indices,
    build: Indices,
}

impl Pairs {
    fn list(&mut self, chains: &Chains) {
        while !self.matches.is_done() {
            self.matches.next_pairs(chains, BATCH, &mut self.probe, &mut self.build);
        }
    }
}

fn probes(cases: &mut Cases, size: usize) {
    let probe_words = move || words(data::keys(ROWS, 2 * size));
    cases.kernel(&format!("join_probe/{size}/direct"), move |isa| {
        let (table, keys) = (direct(isa, build_codes(size)), Width::I32.codes(ROWS, 2 * size));
        let mut pairs = Pairs::default();
        Run::batched(move |rows| {
            table.probe(isa, keys.codes().slice(rows), &mut pairs.matches).unwrap();
            pairs.list(table.chains());
        })
    });
    cases.kernel(&format!("join_probe/{size}/hash"), move |isa| {
        let (table, keys) = (hashed(isa, words(build_keys(size))), probe_words());
        let mut pairs = Pairs::default();
        Run::batched(move |rows| {
            table.probe(isa, &keys[rows], &mut pairs.matches).unwrap();
            pairs.list(table.chains());
        })
    });
    cases.single(&format!("join_probe/{size}/hashbrown"), move || {
        let (table, keys) = (map(&words(build_keys(size))), probe_words());
        let mut pairs: (Vec<u32>, Vec<u32>) = Default::default();
        Run::batched(move |rows| {
            pairs.0.clear();
            pairs.1.clear();
            pairs.extend(
                (0..).zip(&keys[rows]).filter_map(|(row, key)| Some((row, *table.get(key)?))),
            );
        })
    });
    cases.kernel(&format!("bloom/{size}"), move |isa| {
        let (bloom, keys) =
            (Bloom::new(&OneThread, &words(build_keys(size))).unwrap(), probe_words());
        narrowing(100, move |rows, mask| bloom.keep_likely(isa, &keys[rows], mask))
    });
}
