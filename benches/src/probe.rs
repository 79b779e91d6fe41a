//! Independent lookups in a primary-key index, beside `hashbrown::HashMap<i64, u32>`.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap};
use sigla_kernels::Isa;
use sigla_kernels::probe::{HashIndex, KeyIndex};

use crate::case::{BATCH, Cases, Run};
use crate::data;

/// Enough that what a pass reads of a large index does not stay in the cache for the next.
const LOOKUPS: usize = 1 << 21;

pub(crate) fn add(cases: &mut Cases) {
    for size in [100_000, 10_000_000] {
        let random: fn(usize) -> Vec<u64> = |size| data::words(size, 0);
        let absent: fn(usize) -> Vec<u64> = |size| data::words(size, 1);
        let dense: fn(usize) -> Vec<u64> = |size| (0..size as u64).collect();
        for (name, stored, sought) in
            [("hit", random, random), ("miss", random, absent), ("dense", dense, dense)]
        {
            cases.kernel(&format!("probe/{size}/{name}"), move |isa| {
                let index = index(isa, &stored(size));
                one_by_one(sample(&sought(size)), move |key| index.get(*key))
            });
            cases.kernel(&format!("probe/{size}/{name}/batched"), move |isa| {
                let (index, keys) = (index(isa, &stored(size)), sample(&sought(size)));
                let mut rows = vec![0; BATCH];
                Run::new(LOOKUPS, move || {
                    keys.chunks(BATCH).for_each(|keys| index.get_batch(keys, &mut rows).unwrap());
                })
            });
            cases.single(&format!("probe/{size}/{name}/hashbrown"), move || {
                let map = map(&stored(size));
                one_by_one(sample(&sought(size)), move |key| map.get(&key.cast_signed()).copied())
            });
        }
        cases.kernel(&format!("probe/{size}/insert"), move |isa| {
            let keys = random(size);
            Run::new(size, move || index(isa, &keys))
        });
        cases.single(&format!("probe/{size}/insert/hashbrown"), move || {
            let keys = random(size);
            Run::new(size, move || map(&keys))
        });
    }
    strings(cases, 100_000);
}

fn strings(cases: &mut Cases, size: usize) {
    let stored = move || (0..size).map(data::value).collect::<Vec<_>>();
    cases.kernel(&format!("probe/{size}/string"), move |isa| {
        let (keys, hasher, mut index) =
            (stored(), DefaultHashBuilder::default(), HashIndex::new(isa));
        for (key, row) in keys.iter().zip(0..) {
            index.insert(hasher.hash_one(key), row, |row| keys[row as usize] == *key).unwrap();
        }
        one_by_one(sample(&keys), move |key| {
            index.get(hasher.hash_one(key), |row| keys[row as usize] == *key)
        })
    });
    cases.single(&format!("probe/{size}/string/hashbrown"), move || {
        let map: HashMap<String, u32> = stored().into_iter().zip(0..).collect();
        one_by_one(sample(&stored()), move |key| map.get(key).copied())
    });
}

fn index(isa: Isa, keys: &[u64]) -> KeyIndex {
    let mut index = KeyIndex::new(isa);
    index.reserve(keys.len()).unwrap();
    for (key, row) in keys.iter().zip(0..) {
        index.insert(*key, row).unwrap();
    }
    index
}

fn map(keys: &[u64]) -> HashMap<i64, u32> {
    keys.iter().map(|key| key.cast_signed()).zip(0..).collect()
}

fn sample<K: Clone>(keys: &[K]) -> Vec<K> {
    data::keys(LOOKUPS, keys.len()).into_iter().map(|row| keys[row as usize].clone()).collect()
}

fn one_by_one<K: 'static>(keys: Vec<K>, get: impl Fn(&K) -> Option<u32> + 'static) -> Run {
    Run::new(keys.len(), move || {
        let mut total = 0_u32;
        for key in &keys {
            total = total.wrapping_add(get(key).unwrap_or(0));
        }
        total
    })
}
