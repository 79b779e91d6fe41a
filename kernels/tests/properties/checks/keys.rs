//! Keys of any width, beside a map of rows, with hashes that are made to collide.

use std::collections::{HashMap, HashSet};

use sigla_kernels::keys::{KeyHasher, Keys, WideGroupTable};
use sigla_kernels::{Indices, Isa};

use super::draw::{Draw, check_keeps, values_of};
use super::{Check, strings};

pub const CHECKS: &[Check] = &[hashing, equality, numbering];

type Row = (Vec<u64>, Vec<Option<Vec<u8>>>);

/// How many columns there are of words, of strings and of bytes.
fn shape(draw: &mut Draw<'_>) -> [usize; 3] {
    draw.pick(&[[1, 0, 0], [2, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 2, 0], [1, 1, 1]])
}

fn keys(draw: &mut Draw<'_>, [words, texts, bytes]: [usize; 3], len: usize) -> Keys {
    let (bits, shift) = (draw.pick(&[1, 3, u64::MAX]), draw.pick(&[0, 32]));
    Keys {
        words: (0..words)
            .map(|_| draw.words(len).iter().map(|it| (it & bits) << shift).collect())
            .collect(),
        strings: (0..texts).map(|_| strings::column(draw, len)).collect(),
        bytes: (0..bytes).map(|_| strings::column(draw, len).to_binary_view()).collect(),
    }
}

fn rows_of(keys: &Keys) -> Vec<Row> {
    let mut rows = vec![Row::default(); keys.rows().unwrap()];
    for column in &keys.words {
        rows.iter_mut().zip(column).for_each(|(row, word)| row.0.push(*word));
    }
    let bytes = keys.bytes.iter().map(|column| column.clone().to_string_view().unwrap());
    for column in keys.strings.iter().cloned().chain(bytes) {
        let values = strings::values_of(&column);
        rows.iter_mut().zip(values).for_each(|(row, text)| row.1.push(text.map(Vec::from)));
    }
    rows
}

/// Equal keys have one hash wherever their bytes lie, and others in practice do not.
fn hashing(isa: Isa, draw: &mut Draw<'_>) {
    let (shape, hasher, mut arena) = (shape(draw), KeyHasher::random(), draw.arena());
    let mut known = HashMap::new();
    for isa in [isa, Isa::SCALAR] {
        let len = draw.len() / 8;
        let keys = keys(draw, shape, len);
        let hashes = hasher.clone().hash(arena.scratch(isa), &keys).unwrap();
        assert_eq!(hashes.len(), len);
        for (row, hash) in rows_of(&keys).into_iter().zip(&hashes) {
            assert_eq!(known.entry(row).or_insert(*hash), hash, "{isa}");
        }
    }
    assert_eq!(known.values().collect::<HashSet<_>>().len(), known.len(), "{isa}");
}

fn equality(isa: Isa, draw: &mut Draw<'_>) {
    let (shape, pairs) = (shape(draw), draw.len() / 4);
    let [(a, rows_a), (b, rows_b)] = [draw.within(1..=40), draw.within(1..=40)].map(|len| {
        (keys(draw, shape, len), Indices::widened(isa, draw.column(pairs, len).codes(isa)))
    });
    let b = if draw.flag() && a.rows().unwrap() >= b.rows().unwrap() { a.clone() } else { b };
    let (of_a, of_b) = (rows_of(&a), rows_of(&b));
    let is_equal =
        |at: usize| of_a[rows_a.as_slice()[at] as usize] == of_b[rows_b.as_slice()[at] as usize];
    check_keeps(isa, draw, pairs, |mask| a.keep_equal(&rows_a, &b, &rows_b, mask), is_equal);
}

fn numbering(isa: Isa, draw: &mut Draw<'_>) {
    let (shape, hasher, mut arena) = (shape(draw), KeyHasher::random(), draw.arena());
    // Few hashes, which are neighbours and wrap, so that a displaced key meets others' own.
    let (kept_bits, longest) = draw.pick(&[(u64::MAX, 1000), (0xff, 300), (7, 40), (0, 40)]);
    let (mut table, mut ids) =
        (WideGroupTable::sharing(vec![draw.flag(), draw.flag()]), Indices::default());
    let mut model = HashMap::<Row, (usize, u64)>::new();
    for _ in 0..3 {
        let (len, scratch) = (draw.len().min(longest), arena.scratch(isa));
        let keys = keys(draw, shape, len);
        let hashes = hasher.hash(scratch, &keys).unwrap();
        let hashes: Vec<_> =
            hashes.iter().map(|it| (it >> 40 & kept_bits).wrapping_sub(3)).collect();
        if draw.flag() {
            let (before, growth) = (table.bytes(), table.growth(len));
            table.reserve(len);
            assert!(table.bytes() <= before + growth && table.growth(len) == 0);
        }
        table.assign(scratch, &keys, &hashes, &mut ids).unwrap();
        assert_eq!(ids.len(), len);
        for ((row, id), hash) in rows_of(&keys).into_iter().zip(values_of(ids.codes())).zip(hashes)
        {
            assert_eq!(model.entry(row).or_insert((id, hash)).0, id, "{isa}: a key has two ids");
        }
        assert_eq!(table.len(), model.len(), "{isa}");
    }
    // Bytes must not get into a column of strings.
    let other = keys(draw, [shape[0], shape[2], shape[1]], 1);
    assert!(
        table.is_empty()
            || shape[1] == shape[2]
            || table.assign(isa.into(), &other, &[0], &mut ids).is_err()
    );

    let (keys, hashes) = table.into_keys();
    let found = rows_of(&keys).into_iter().zip(hashes.into_iter().enumerate());
    assert_eq!(found.collect::<HashMap<_, _>>(), model, "{isa}");
}
