//! Aggregation. arrow-rs has no grouped kernels, so it is the peer only for a single group.

use arrow_array::Int64Array;
use hashbrown::HashMap;
use sigla_kernels::aggregate::{Addend, GroupTable, Groups, Strategy};
use sigla_kernels::{Indices, Isa, Result};

use crate::case::{BATCH, Cases, ROWS, Run};
use crate::data::{self, Width};

pub(crate) fn add(cases: &mut Cases) {
    folds(cases, "count", |groups, _: &[u8], counts| groups.count(counts));
    folds(cases, "sum", |groups, values, sums| groups.sum(values, sums));
    folds(cases, "sum_floats", |groups, values, sums| groups.sum_floats(values, sums));
    folds(cases, "min", |groups, values, minima| groups.min(values, minima));
    cases.single("sum/1/arrow", || {
        let array = Int64Array::from(data::integers()).slice(0, BATCH);
        Run::batched(move |_| arrow_arith::aggregate::sum(&array))
    });
    cases.single("sum_wide/100/u8", || {
        let sum_wide = |groups: Groups<'_>, values: &_, sums: &mut _| groups.sum_wide(values, sums);
        fold(Isa::SCALAR, Width::Narrowest, 100, sum_wide)
    });
    for groups in [10_000, 1_000_000] {
        let name = format!("count_in_bytes/{groups}/{}", Width::Narrowest.name(groups));
        cases.kernel(&name, move |isa| {
            let count = |groups: Groups<'_>, _: &[u8], counts: &mut _| {
                groups.count_in_bytes(counts, &mut Vec::new())
            };
            fold(isa, Width::Narrowest, groups, count)
        });
    }

    for groups in [4, 25, 250] {
        cases.kernel(&format!("totals/{groups}/u8"), move |isa| {
            fold::<_, ()>(isa, Width::Narrowest, groups, move |groups, values, _| {
                groups.totals(isa.into(), &[Addend::Values(values, (0, 255))]).map(drop)
            })
        });
    }

    numbering(cases);
}

/// The strategy that the kernel chooses, and then each one around the limits between them.
fn folds<V: From<u8> + 'static, S: Copy + Default + 'static>(
    cases: &mut Cases,
    name: &str,
    kernel: fn(Groups<'_>, &[V], &mut [S]) -> Result<()>,
) {
    for groups in [1, 4, 25, 250, 10_000, 1_000_000] {
        for width in Width::BOTH {
            let name = format!("{name}/{groups}/{}", width.name(groups));
            cases.kernel(&name, move |isa| fold(isa, width, groups, kernel));
        }
    }
    for groups in [2, 4, 8, 16, 32, 64, 128, 256] {
        for strategy in [Strategy::Registers, Strategy::Replicated, Strategy::Dense] {
            cases.kernel(&format!("strategy/{name}/{groups}/{strategy:?}"), move |isa| {
                fold(isa, Width::Narrowest, groups, move |groups, values, states| {
                    kernel(groups.with_strategy(strategy), values, states)
                })
            });
        }
    }
}

/// Every batch has the same values: a query has just computed them, so they are in the cache.
fn fold<V: From<u8> + 'static, S: Copy + Default + 'static>(
    isa: Isa,
    width: Width,
    groups: usize,
    kernel: impl Fn(Groups<'_>, &[V], &mut [S]) -> Result<()> + 'static,
) -> Run {
    let values: Vec<_> = data::keys(BATCH, 256).into_iter().map(|key| V::from(key as u8)).collect();
    let (ids, mut states) = (width.codes(ROWS, groups), vec![S::default(); groups]);
    Run::batched(move |rows| {
        kernel(Groups::new(isa, ids.codes().slice(rows)), &values, &mut states).unwrap();
    })
}

/// From an empty table, with eight rows for each key.
fn numbering(cases: &mut Cases) {
    let keys = |distinct: usize| -> Vec<u64> {
        let words = data::words(distinct, 0);
        data::keys(8 * distinct, distinct).into_iter().map(|key| words[key as usize]).collect()
    };
    for distinct in [10_000, 1_000_000] {
        cases.kernel(&format!("group_table/{distinct}"), move |isa| {
            let (keys, mut ids) = (keys(distinct), Indices::default());
            Run::new(keys.len(), move || {
                let mut table = GroupTable::default();
                keys.chunks(BATCH).for_each(|keys| table.assign(isa, keys, &mut ids).unwrap());
                table
            })
        });
        cases.single(&format!("group_table/{distinct}/hashbrown"), move || {
            let (keys, mut ids) = (keys(distinct), vec![0; BATCH]);
            Run::new(keys.len(), move || {
                let mut table = HashMap::new();
                for (key, id) in keys.chunks(BATCH).flat_map(|keys| keys.iter().zip(0..)) {
                    let next = table.len() as u32;
                    ids[id] = *table.entry(*key).or_insert(next);
                }
                table
            })
        });
    }
}
