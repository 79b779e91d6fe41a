//! Join tables, their matches, and the filters that they give a scan.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use sigla_kernels::join::{Bloom, Chains, DirectTable, HashTable, Matches, present_codes};
use sigla_kernels::join::{RangeMatches, RangeTable, Wanted};
use sigla_kernels::{CodeBuffer, Codes, Error, Indices, Isa, Mask, OneThread};

use super::Check;
use super::draw::{Draw, mask_of, values_of};
use super::pool::SmallParts;

pub const CHECKS: &[Check] =
    &[direct, many_direct_keys, surplus_keys, hashed, partitions, ranges, bloom, presence];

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
    let table = if draw.flag() {
        DirectTable::new(isa, &SmallParts::draw(draw), keys.codes()).unwrap()
    } else {
        let present = present_codes(&OneThread, keys.codes()).unwrap();
        let absent = present.dropped_rows().next();
        let table = DirectTable::empty(isa, present, build.len()).unwrap();
        // A key that was not announced is refused, and matches nothing afterwards.
        if let Some(absent) = absent {
            assert!(
                table
                    .insert(isa, CodeBuffer::repeat(absent as u32, 1).unwrap().codes(), 0)
                    .is_err()
            );
        }
        on_two_threads(steps(draw, build.len()), |rows| {
            table.insert(isa, keys.codes().slice(rows.clone()), rows.start).unwrap();
        });
        table
    };
    let distinct: HashSet<_> = build.iter().map(|key| *key as usize).collect();
    assert_eq!(table.set().members().rows().collect::<HashSet<_>>(), distinct);

    let mut matches = Matches::default();
    table.probe(draw.arena().scratch(isa), probe.codes(isa), &mut matches).unwrap();
    let probe: Vec<_> = probe.values.iter().map(|key| *key as u32).collect();
    check_pairs(isa, draw, matches, table.chains(), &partners(&build, &probe));
}

/// More keys than stay in the cache, for which a probe prefetches.
fn many_direct_keys(isa: Isa, draw: &mut Draw<'_>) {
    let (distinct, repeats) = (65_537 + draw.within(0..=70), draw.pick(&[0, 300]));
    let build: Vec<_> = (0..distinct + repeats).map(|row| 2 * (row % distinct) as u32).collect();
    let table =
        DirectTable::new(isa, &OneThread, Codes::new(isa, &build[..], 2 * distinct).unwrap());
    let (table, len, mut matches) = (table.unwrap(), draw.len() % 500, Matches::default());
    let probe = draw.column(len, 2 * distinct);
    table.probe(draw.arena().scratch(isa), probe.codes(isa), &mut matches).unwrap();
    let rows = |key: &usize| match key % 2 {
        0 => (key / 2..build.len()).step_by(distinct).collect(),
        _ => Vec::new(),
    };
    check_pairs(isa, draw, matches, table.chains(), &Vec::from_iter(probe.values.iter().map(rows)));
}

/// A table that was made for keys that no row has gives the right join, or else an error.
fn surplus_keys(isa: Isa, draw: &mut Draw<'_>) {
    let (len, bound) = (draw.within(0..=12), draw.within(1..=20));
    let build: Vec<_> = (0..len).map(|_| draw.rng.u32(..bound as u32)).collect();
    let keys = Codes::new(isa, &build[..], bound).unwrap();
    let table = DirectTable::empty(isa, Mask::all(bound), len).unwrap();
    let insert = |rows: Range<usize>| table.insert(isa, keys.slice(rows.clone()), rows.start);
    let inserted = steps(draw, len).into_iter().try_for_each(insert);
    if bound >= len && HashSet::<_>::from_iter(&build).len() < len {
        return assert_eq!(inserted, Err(Error::SurplusKey), "{isa}");
    }
    let mut matches = Matches::default();
    inserted.and_then(|()| table.probe(isa, keys, &mut matches)).unwrap();
    check_pairs(isa, draw, matches, table.chains(), &partners(&build, &build));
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

fn ranges(isa: Isa, draw: &mut Draw<'_>) {
    let ((build_len, probe_len), keys) = (lengths(draw), draw.pick(&[1, 1, 3, 40]));
    let (span, longest) = (draw.pick(&[3, 1000, i64::MAX]), draw.pick(&[1, 20, i64::MAX]));
    let mut side = |len: usize| {
        let starts: Vec<_> = draw.integers(len).iter().map(|it| it % span).collect();
        let ends = starts.iter().zip(draw.integers(len));
        let ends: Vec<_> = ends.map(|(start, it)| start.saturating_add(it % longest)).collect();
        (Vec::from_iter(draw.words(len).iter().map(|it| it % keys)), starts, ends)
    };
    let (build, probe) = (side(build_len), side(probe_len));
    let (has_ends, wanted) = (draw.flag(), draw.pick(&[Wanted::All, Wanted::FirstFew]));
    let limit = draw.pick(&[7, 64, 8192]);

    let by_key = HashTable::new(isa, &OneThread, build.0.clone()).unwrap();
    let (heads, mean_length) = by_key.chains().heads();
    let count = |key: u64| build.0.iter().filter(|other| **other == key).count();
    let squares: usize = (0..keys).map(|key| count(key).pow(2)).sum();
    assert!(build_len == 0 || mean_length == squares / build_len, "{isa}");
    let mut order: Vec<_> = (0..build_len as u32).collect();
    order.sort_by_key(|row| (heads[*row as usize], build.1[*row as usize]));
    let order = Indices::new(isa, order, build_len).unwrap();
    let table = RangeTable::new(order, &heads, &build.1, has_ends.then_some(&build.2)).unwrap();

    let (mut firsts, mut matches) = (Matches::default(), RangeMatches::default());
    by_key.probe(isa, &probe.0, &mut firsts).unwrap();
    table.probe(&firsts, (&probe.1, &probe.2), wanted, &mut matches).unwrap();
    let (kept, mut found) = (draw.flags(probe_len), Vec::new());
    let (mut probe_rows, mut build_rows) = (Indices::default(), Indices::default());
    let mut is_first = true;
    while !matches.is_done() {
        matches.next_pairs(&table, limit, &mut probe_rows, &mut build_rows);
        assert!(probe_rows.len() <= limit, "{isa}");
        let pairs = values_of(probe_rows.codes()).into_iter().zip(values_of(build_rows.codes()));
        found.extend(pairs.filter(|(row, _)| !is_first || kept[*row]));
        if std::mem::take(&mut is_first) {
            matches.retain(&mask_of(&kept));
        }
    }
    found.sort_unstable();
    let all = (0..probe_len).flat_map(|p| (0..build_len).map(move |b| (p, b)));
    let expected = all.filter(|&(p, b)| {
        let overlaps = build.1[b] <= probe.2[p] && (!has_ends || build.2[b] >= probe.1[p]);
        kept[p] && probe.0[p] == build.0[b] && overlaps
    });
    assert_eq!(found, expected.collect::<Vec<_>>(), "{isa}");
}

/// A table that is built in steps, of several partitions, of which a frequent key may swell one.
fn partitions(isa: Isa, draw: &mut Draw<'_>) {
    let (len, frequent) =
        (draw.pick(&[0, 1, 300, 300, 300, 17_000, 50_000]), draw.pick(&[0, 0, 90]));
    let key = |rng: &mut fastrand::Rng| {
        if rng.u8(..100) < frequent { 0 } else { rng.u64(..=len as u64) << 20 }
    };
    let build: Vec<_> = (0..len).map(|_| key(&mut draw.rng)).collect();
    let table = HashTable::empty(len).unwrap();
    assert!(table.scatter(isa, &[7], len).is_err());
    let scatter =
        |rows: Range<usize>| table.scatter(isa, &build[rows.clone()], rows.start).unwrap();
    let parts: Vec<_> = steps(draw, len).into_iter().map(scatter).collect();
    on_two_threads((0..table.partitions()).collect(), |partition| {
        table.fill(isa, *partition, &parts).unwrap()
    });

    let probe: Vec<_> = (0..=len as u64).step_by(len / 3000 + 1).map(|key| key << 20).collect();
    let mut matches = Matches::default();
    table.probe(draw.arena().scratch(isa), &probe, &mut matches).unwrap();
    check_pairs(isa, draw, matches, table.chains(), &partners(&build, &probe));
}

/// `0..len` in stretches, in any order.
fn steps(draw: &mut Draw<'_>, len: usize) -> Vec<Range<usize>> {
    let step = len / draw.within(1..=9) + 1;
    let mut steps: Vec<_> =
        (0..len).step_by(step).map(|start| start..len.min(start + step)).collect();
    draw.rng.shuffle(&mut steps);
    steps
}

fn on_two_threads<T: Sync>(items: Vec<T>, work: impl Fn(&T) + Sync) {
    let (first, second) = items.split_at(items.len() / 2);
    std::thread::scope(|scope| {
        scope.spawn(|| first.iter().for_each(&work));
        second.iter().for_each(&work);
    });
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
    let bloom = if draw.flag() {
        Bloom::new(&SmallParts::draw(draw), &keys).unwrap()
    } else {
        let bloom = Bloom::empty(len);
        on_two_threads(steps(draw, len), |rows| bloom.insert(&keys[rows.clone()]));
        bloom.clone()
    };
    // A size that wrapped to nothing would leave a probe no word to read.
    assert!(Bloom::bytes_for(usize::MAX >> draw.within(0..=63)) >= 16);
    let before = mask_of(&draw.flags(len));
    let mut mask = before.clone();
    bloom.keep_likely(isa, &keys, &mut mask).unwrap();
    assert_eq!(mask, before, "{isa}");

    let absent: Vec<_> = (0..2000).map(|_| draw.rng.u64(..)).collect();
    let mut passed = Mask::all(absent.len());
    bloom.keep_likely(isa, &absent, &mut passed).unwrap();
    assert!(passed.count(isa) < absent.len() / 4, "{isa}: too many absent keys pass");
}
