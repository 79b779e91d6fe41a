//! Filters, beside arrow-rs's kernels on the same dictionary arrays.

use std::ops::Range;

use arrow_array::{BooleanArray, Float64Array, Int64Array, StringArray};
use arrow_buffer::BooleanBuffer;
use arrow_ord::cmp;
use arrow_select::take::take;
use sigla_kernels::filter::{self, CodeSet, Comparison, Operands};
use sigla_kernels::numbers::Operand;
use sigla_kernels::{Indices, Mask, Result};

use crate::case::{BATCH, Cases, ROWS, Run};
use crate::data::{self, Width};

pub(crate) fn add(cases: &mut Cases) {
    ranges(cases);
    sets(cases);
    comparisons(cases);
    compaction(cases);
    lookups(cases);
}

/// Runs a test on masks that keep `percent` of their rows to begin with.
pub(crate) fn narrowing(
    percent: u32,
    test: impl Fn(Range<usize>, &mut Mask) -> Result<()> + 'static,
) -> Run {
    let (masks, mut mask) = (data::masks(percent), Mask::default());
    Run::batched(move |rows| {
        mask.reset(BATCH);
        mask.and(&masks[rows.start / BATCH]).unwrap();
        test(rows, &mut mask).unwrap();
    })
}

/// `column < 'value 0000020'`
fn ranges(cases: &mut Cases) {
    for (width, bound) in [(Width::Narrowest, 100), (Width::Narrowest, 1000), (Width::I32, 100)] {
        cases.kernel(&format!("keep_range/{}", width.name(bound)), move |isa| {
            let codes = width.codes(ROWS, bound);
            narrowing(100, move |rows, mask| {
                filter::keep_range(isa, codes.codes().slice(rows), 0..20, mask)
            })
        });
    }
    cases.single("keep_range/i32/arrow", || {
        let (array, limit) =
            (data::dictionary(ROWS, 100), StringArray::new_scalar(data::value(20)));
        Run::batched(move |rows| cmp::lt(&array.slice(rows.start, BATCH), &limit).unwrap())
    });
}

/// `column LIKE '%7'`, which both sides have already evaluated on the dictionary's values.
fn sets(cases: &mut Cases) {
    let members = |bound| (0..bound).map(|code| code % 10 == 7);
    let keep_set = move |isa, width: Width, bound, percent| {
        let (codes, set) = (width.codes(ROWS, bound), CodeSet::new(isa, members(bound).collect()));
        narrowing(percent, move |rows, mask| {
            filter::keep_set(isa, codes.codes().slice(rows), &set, mask)
        })
    };
    for bound in [100, 1000, 2000, 4000, 8000, 16_000, 60_000] {
        for width in Width::BOTH {
            let name = format!("keep_set/{bound}/{}", width.name(bound));
            cases.kernel(&name, move |isa| keep_set(isa, width, bound, 100));
        }
        cases.single(&format!("keep_set/{bound}/i32/arrow"), move || {
            let array = data::dictionary(ROWS, bound);
            let set = BooleanArray::from_iter(members(bound));
            Run::batched(move |rows| {
                take(&set, &array.keys().slice(rows.start, BATCH), None).unwrap()
            })
        });
    }
    for percent in [2, 5, 10, 20, 30, 50] {
        let name = format!("keep_set/after_{percent}%/u32");
        cases.kernel(&name, move |isa| keep_set(isa, Width::I32, 600_000, percent));
    }
}

fn comparisons(cases: &mut Cases) {
    let floats = || data::integers().into_iter().map(|value| value as f64).collect::<Vec<_>>();
    cases.kernel("keep_compared/i64", |isa| {
        let values = data::integers();
        narrowing(100, move |rows, mask| {
            let operands = Operands::I64(&values[rows], Operand::Constant(1000));
            filter::keep_compared(isa, Comparison::Less, operands, mask)
        })
    });
    cases.single("keep_compared/i64/arrow", || {
        let (array, limit) = (Int64Array::from(data::integers()), Int64Array::new_scalar(1000));
        Run::batched(move |rows| cmp::lt(&array.slice(rows.start, BATCH), &limit).unwrap())
    });
    cases.kernel("keep_compared/f64", move |isa| {
        let values = floats();
        narrowing(100, move |rows, mask| {
            let operands = Operands::F64(&values[rows], Operand::Constant(1000.0));
            filter::keep_compared(isa, Comparison::Less, operands, mask)
        })
    });
    cases.single("keep_compared/f64/arrow", move || {
        let (array, limit) = (Float64Array::from(floats()), Float64Array::new_scalar(1000.0));
        Run::batched(move |rows| cmp::lt(&array.slice(rows.start, BATCH), &limit).unwrap())
    });
}

fn compaction(cases: &mut Cases) {
    cases.kernel("compact/50%/bits", |isa| {
        let (valid, masks) = (data::masks(95), data::masks(50));
        Run::batched(move |rows| {
            filter::compact_bits(isa, &valid[0], &masks[rows.start / BATCH]).unwrap()
        })
    });
    cases.single("spread/50%", || {
        let lengths = data::keys(BATCH, 6).into_iter().map(|length| length as usize);
        let (offsets, masks) = (arrow_buffer::OffsetBuffer::from_lengths(lengths), data::masks(50));
        Run::batched(move |rows| masks[rows.start / BATCH].of_elements(&offsets).unwrap())
    });
    for percent in [1, 3, 6, 12, 25, 50] {
        cases.kernel(&format!("select/{percent}%"), move |isa| {
            let (masks, mut kept) = (data::masks(percent), Indices::default());
            Run::batched(move |rows| {
                filter::select(isa, &masks[rows.start / BATCH], &mut kept).unwrap()
            })
        });
    }
    for percent in [3, 50] {
        for width in Width::BOTH {
            cases.kernel(&format!("compact/{percent}%/{}", width.name(100)), move |isa| {
                let (codes, masks) = (width.codes(ROWS, 100), data::masks(percent));
                Run::batched(move |rows| {
                    let mask = &masks[rows.start / BATCH];
                    filter::compact_codes(isa, codes.codes().slice(rows), mask).unwrap()
                })
            });
        }
        cases.single(&format!("compact/{percent}%/i32/arrow"), move || {
            let array = data::dictionary(ROWS, 100);
            let masks = data::masks(percent).into_iter().map(BooleanBuffer::from);
            let masks: Vec<_> = masks.map(BooleanArray::from).collect();
            Run::batched(move |rows| {
                let mask = &masks[rows.start / BATCH];
                arrow_select::filter::filter(&array.slice(rows.start, BATCH), mask).unwrap()
            })
        });
        cases.kernel(&format!("compact/{percent}%/i64"), move |isa| {
            let (values, masks) = (data::integers(), data::masks(percent));
            Run::batched(move |rows| {
                filter::compact(isa, &values[rows.clone()], &masks[rows.start / BATCH]).unwrap()
            })
        });
    }
}

fn lookups(cases: &mut Cases) {
    for (width, bound) in [(Width::Narrowest, 25), (Width::Narrowest, 250), (Width::I32, 250)] {
        cases.kernel(&format!("remap/{bound}/{}", width.name(bound)), move |isa| {
            let (table, codes) = (width.codes(bound, bound), width.codes(ROWS, bound));
            Run::batched(move |rows| {
                filter::remap(isa, table.codes(), codes.codes().slice(rows)).unwrap()
            })
        });
    }
    cases.single("remap/250/i32/arrow", || {
        let (table, array) = (data::dictionary(250, 250), data::dictionary(ROWS, 250));
        Run::batched(move |rows| {
            take(table.keys(), &array.keys().slice(rows.start, BATCH), None).unwrap()
        })
    });
}
