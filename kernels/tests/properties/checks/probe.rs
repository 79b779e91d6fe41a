//! The primary-key indexes, beside a map, under any order of writes.

use std::collections::HashMap;

use sigla_kernels::probe::{HashIndex, KeyIndex, NO_ROW};
use sigla_kernels::{Error, Isa};

use super::Check;
use super::draw::Draw;

pub const CHECKS: &[Check] = &[keyed, hashed, permits, sliding_window, dense_keys, churn];

/// A run of writes: each key, and whether to insert or remove it.
fn writes(draw: &mut Draw<'_>, start: u64) -> Vec<(u64, bool)> {
    let len = draw.len().min(2000) as u64;
    let step = draw.pick(&[1, 1, u64::MAX, 3, 20, 1 << 32]);
    let mut keys: Vec<_> =
        (0..len).map(|index| start.wrapping_add(index.wrapping_mul(step))).collect();
    match draw.within(0..=4) {
        0 => keys = draw.words(keys.len()),
        1 => draw.rng.shuffle(&mut keys),
        _ => {}
    }
    let inserts = draw.flags(keys.len());
    keys.into_iter().zip(inserts).collect()
}

fn keyed(isa: Isa, draw: &mut Draw<'_>) {
    let (mut index, mut model, mut tried) = (KeyIndex::new(isa), HashMap::new(), Vec::new());
    let start = draw.integer().cast_unsigned();
    for _ in 0..5 {
        index.reserve(draw.pick(&[0, 0, 0, 2000])).unwrap();
        for (key, insert) in writes(draw, start) {
            let row = draw.rng.u32(..NO_ROW);
            if insert {
                assert_eq!(index.insert(key, row), Ok(model.insert(key, row)), "{isa}");
            } else {
                assert_eq!(index.remove(key), model.remove(&key), "{isa}");
            }
            tried.push(key);
        }
        assert_eq!(index.len(), model.len());
        let mut rows = vec![0; tried.len()];
        index.get_batch(&tried, &mut rows).unwrap();
        for (key, row) in tried.iter().zip(rows) {
            let expected = model.get(key).copied();
            assert_eq!((index.get(*key), row), (expected, expected.unwrap_or(NO_ROW)), "{isa}");
        }
    }
}

fn hashed(isa: Isa, draw: &mut Draw<'_>) {
    // Up to sixteen neighbouring keys share a hash, which is more than a bucket holds.
    let (shift, start) = (draw.within(0..=4), draw.integer().cast_unsigned());
    let (mut index, mut model) = (HashIndex::new(isa), HashMap::new());
    let mut keys = Vec::new();
    for _ in 0..4 {
        index.reserve(draw.pick(&[0, 0, 0, 2000])).unwrap();
        for (key, insert) in writes(draw, start) {
            let (row, has_key) = (keys.len() as u32, |row: u32| keys[row as usize] == key);
            if insert {
                assert_eq!(
                    index.insert(key >> shift, row, has_key),
                    Ok(model.insert(key, row)),
                    "{isa}"
                );
            } else {
                assert_eq!(index.remove(key >> shift, has_key), model.remove(&key), "{isa}");
            }
            keys.push(key);
        }
        assert_eq!(index.len(), model.len());
        let hashes: Vec<_> = keys.iter().map(|key| key >> shift).collect();
        let mut rows = vec![0; keys.len()];
        index.get_batch(&hashes, &mut rows, |at, row| keys[row as usize] == keys[at]).unwrap();
        for (key, row) in keys.iter().zip(rows) {
            let one = index.get(key >> shift, |row| keys[row as usize] == *key);
            let expected = model.get(key).copied();
            assert_eq!((one, row), (expected, expected.unwrap_or(NO_ROW)), "{isa}");
        }
    }
}

/// No index grows past what it was permitted, and a refusal at any step leaves it as it was.
fn permits(isa: Isa, draw: &mut Draw<'_>) {
    let (mut keyed, mut hashed, mut model) =
        (KeyIndex::new(isa), HashIndex::new(isa), HashMap::new());
    let start = draw.integer().cast_unsigned();
    for (row, (key, _)) in (0..).zip([writes(draw, start), writes(draw, start)].concat()) {
        let (action, more) = (draw.rng.u8(..100), draw.rng.usize(..300));
        for is_hashed in [false, true] {
            // Each attempt is refused one step later than the last.
            for steps in 0.. {
                let before = if is_hashed { hashed.bytes() } else { keyed.bytes() };
                let (mut asked, mut granted) = (0, 0);
                let permit = &mut |bytes: usize| {
                    (asked, granted) = (asked + 1, granted.max(bytes));
                    if asked > steps { Err(Error::Cancelled) } else { Ok(()) }
                };
                let old = model.get(&key).copied();
                let outcome = match (action, is_hashed) {
                    (0, false) => keyed.copy_within(more, permit).map(|copy| keyed = copy),
                    (0, true) => hashed.copy_within(more, permit).map(|copy| hashed = copy),
                    (1, false) => keyed.reserve_within(more, permit),
                    (1, true) => hashed.reserve_within(more, permit),
                    (_, false) => {
                        keyed.insert_within(key, row, permit).map(|it| assert_eq!(it, old))
                    }
                    (_, true) => hashed
                        .insert_within(key, row, |_| true, permit)
                        .map(|it| assert_eq!(it, old)),
                };
                let after = if is_hashed { hashed.bytes() } else { keyed.bytes() };
                let is_copy = action == 0 && outcome.is_ok();
                assert!(after <= granted || (after == before && !is_copy), "{isa}");
                assert!(action < 2 || old.is_none() || asked == 0, "a key that is here grew it");
                if outcome.is_ok() {
                    break;
                }
            }
        }
        model.extend((action >= 2).then_some((key, row)));
    }
    assert_eq!((keyed.len(), hashed.len()), (model.len(), model.len()));
    for (key, row) in model {
        assert_eq!((keyed.get(key), hashed.get(key, |_| true)), (Some(row), Some(row)), "{isa}");
    }
}

/// However many keys pass through, memory follows the number that are there at once.
fn sliding_window(isa: Isa, draw: &mut Draw<'_>) {
    let (window, step) = (draw.within(1..=100), draw.pick(&[1, u64::MAX, 1 << 40]));
    let key = |row: usize| (row as u64).wrapping_mul(step);
    let mut index = KeyIndex::new(isa);
    for row in 0..20 * window {
        index.insert(key(row), row as u32).unwrap();
        if let Some(oldest) = row.checked_sub(window) {
            assert_eq!(index.remove(key(oldest)), Some(oldest as u32), "{isa}");
        }
    }
    assert!(index.bytes() <= 40 * (window + 4), "{} bytes for {window} keys", index.bytes());
}

/// Dense keys end up in slots, whether they come in order or are announced.
fn dense_keys(isa: Isa, draw: &mut Draw<'_>) {
    let (len, start) = (draw.len(), draw.integer());
    let mut keys: Vec<_> = (0..len as i64).map(|key| key.wrapping_add(start)).collect();
    let mut index = KeyIndex::new(isa);
    match draw.within(0..=2) {
        0 => keys.reverse(),
        1 => {
            index.reserve(len).unwrap();
            draw.rng.shuffle(&mut keys);
        }
        _ => {}
    }
    for key in keys {
        index.insert(key.cast_unsigned(), 0).unwrap();
    }
    assert!(index.bytes() <= 10 * len, "{} bytes for {len} keys", index.bytes());
}

/// A few keys come and go in a small index, so that its slots are reused, its buckets overflow, and
/// free slots keep the words and tags of keys that are gone. Now and then the index is made large
/// enough to have filters.
fn churn(isa: Isa, draw: &mut Draw<'_>) {
    let len = draw.within(1..=60);
    let keys = [draw.words(len), vec![0, u64::MAX]].concat();
    let (mut index, mut model) = (KeyIndex::new(isa), HashMap::new());
    let mut rows = vec![0; keys.len()];
    let large_from = draw.rng.u32(..2000);
    for row in 0..200 {
        if row == large_from {
            index.reserve(300_000).unwrap();
        }
        let key = keys[draw.rng.usize(..keys.len())];
        index.prefetch(|| key);
        match draw.rng.u8(..3) {
            0 => assert_eq!(index.remove(key), model.remove(&key), "{isa}"),
            _ => assert_eq!(index.insert(key, row), Ok(model.insert(key, row)), "{isa}"),
        }
        index.get_batch(&keys, &mut rows).unwrap();
        for (key, row) in keys.iter().zip(&rows) {
            let expected = model.get(key).copied();
            assert_eq!((index.get(*key), *row), (expected, expected.unwrap_or(NO_ROW)), "{isa}");
        }
    }
}
