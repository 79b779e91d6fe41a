//! Join tables, their matches, and the filters that they give a scan.

use std::collections::{HashMap, HashSet};

use sigla_kernels::join::{Bloom, Chains, DirectTable, HashTable, Matches, present_codes};
use sigla_kernels::{CodeBuffer, Codes, Indices, Isa, Mask};

use super::Check;
use super::draw::{Draw, mask_of, values_of};
use super::pool::SmallParts;

pub const CHECKS: &[Check] = &[direct, hashed, bloom, presence];

/// Keys repeat on both sides, so the pairs grow as the product of their lengths.
const MOST_PAIRS: usize = 100_000;

fn lengths(draw: &mut Draw<'_>) -> (usize, usize) {
    let long = draw.len();
    let short = draw.len().min(MOST_PAIRS / long.max(1));
    draw.pick(&[(long, short), (short, long)])
}

fn direct(isa: Isa, draw: &mut Draw<'_>) {
    let ((build_len, probe_len), bound) = (lengths(draw), draw.bound());
    let probe_bound = draw.pick(&[bound, bound.div_ceil(2), bound + 70]);
    let probe = draw.column(probe_len, probe_bound);
    let build = draw.column(build_len, bound).values.into_iter().map(|key| key as u32).collect();
    let build = perhaps_unique(draw, build);
    let keys = Codes::new(isa, &build[..], bound.max(probe_bound)).unwrap();
    let keys = CodeBuffer::narrowed(isa, keys);
    let table = DirectTable::new(isa, &SmallParts::draw(draw), keys.codes()).unwrap();
    let distinct: HashSet<_> = build.iter().map(|key| *key as usize).collect();
    assert_eq!(table.set().members().rows().collect::<HashSet<_>>(), distinct);

    let mut matches = Matches::default();
    table.probe(isa, probe.codes(isa), &mut matches).unwrap();
    let probe: Vec<_> = probe.values.iter().map(|key| *key as u32).collect();
    check_pairs(isa, draw, matches, table.chains(), &partners(&build, &probe));
}

fn hashed(isa: Isa, draw: &mut Draw<'_>) {
    let (build_len, probe_len) = lengths(draw);
    let (build, mut probe) = (draw.words(build_len), draw.words(probe_len));
    let build = perhaps_unique(draw, build);
    for key in probe.iter_mut().step_by(2) {
        *key = draw.rng.choice(&build).copied().unwrap_or(*key);
    }
    let table = HashTable::new(isa, &SmallParts::draw(draw), build.clone()).unwrap();
    let mut matches = Matches::default();
    table.probe(isa, &build, &mut matches).unwrap();
    table.probe(isa, &probe, &mut matches).unwrap();
    check_pairs(isa, draw, matches, table.chains(), &partners(&build, &probe));
}

fn perhaps_unique<K: Copy + Into<u64>>(draw: &mut Draw<'_>, mut keys: Vec<K>) -> Vec<K> {
    if draw.flag() {
        let mut seen = HashSet::new();
        keys.retain(|key| seen.insert((*key).into()));
    }
    keys
}

fn presence(isa: Isa, draw: &mut Draw<'_>) {
    let column = draw.any_column();
    let mut expected = vec![false; column.bound];
    column.values.iter().for_each(|code| expected[*code] = true);
    assert_eq!(present_codes(&SmallParts::draw(draw), column.codes(isa)), Ok(mask_of(&expected)));
}

/// For each probe row, the build rows that have its key.
fn partners<K: Copy + Into<u64>>(build: &[K], probe: &[K]) -> Vec<Vec<usize>> {
    let mut rows: HashMap<u64, Vec<usize>> = HashMap::new();
    for (row, key) in build.iter().enumerate() {
        rows.entry((*key).into()).or_default().push(row);
    }
    probe.iter().map(|key| rows.get(&(*key).into()).cloned().unwrap_or_default()).collect()
}

/// Takes all pairs in batches, and drops some probe rows on the way.
fn check_pairs(
    isa: Isa,
    draw: &mut Draw<'_>,
    mut matches: Matches,
    chains: &Chains,
    partners: &[Vec<usize>],
) {
    let limit = draw.pick(&[7, 64, 1000, usize::MAX]);
    let (retained, retain_after) = (draw.flags(partners.len()), draw.within(0..=4));
    let (mut probe, mut build) = (Indices::default(), Indices::default());
    let mut left: Vec<HashSet<_>> =
        partners.iter().map(|rows| rows.iter().copied().collect()).collect();
    for batch in 0.. {
        if batch == retain_after {
            assert_eq!(
                matches.matched(),
                left.iter().map(|rows| !rows.is_empty()).collect(),
                "{isa}"
            );
            matches.retain(&mask_of(&retained));
            left.iter_mut()
                .zip(&retained)
                .filter(|(_, kept)| !**kept)
                .for_each(|(rows, _)| rows.clear());
        }
        if matches.is_done() {
            break;
        }
        matches.next_pairs(chains, limit, &mut probe, &mut build);
        assert!((1..=limit).contains(&probe.len()) && probe.len() == build.len(), "{isa}");
        for (probe, build) in values_of(probe.codes()).into_iter().zip(values_of(build.codes())) {
            assert!(left[probe].remove(&build), "{isa}: ({probe}, {build}) is wrong or repeated");
        }
    }
    assert!(left.iter().all(HashSet::is_empty), "{isa}: a pair is missing");
}

fn bloom(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.len();
    let keys = draw.words(len);
    let bloom = Bloom::new(&SmallParts::draw(draw), &keys).unwrap();
    let before = mask_of(&draw.flags(len));
    let mut mask = before.clone();
    bloom.keep_likely(isa, &keys, &mut mask).unwrap();
    assert_eq!(mask, before, "{isa}");

    let absent: Vec<_> = (0..2000).map(|_| draw.rng.u64(..)).collect();
    let mut passed = Mask::all(absent.len());
    bloom.keep_likely(isa, &absent, &mut passed).unwrap();
    assert!(passed.count(isa) < absent.len() / 4, "{isa}: too many absent keys pass");
}
