//! Checking, widening, combining and packing columns.

use arrow_array::Int64Array;
use sigla_kernels::aggregate::append_digit;
use sigla_kernels::numbers::division::{Division, divided};
use sigla_kernels::numbers::{self, Operand, Operator};
use sigla_kernels::{Arena, CodeBuffer, Codes, PackedKeys};

use crate::case::{BATCH, Cases, ROWS, Run};
use crate::data::{self, Width};

pub(crate) fn add(cases: &mut Cases) {
    cases.kernel("check_codes/i32", |isa| {
        let keys = data::keys(ROWS, 100);
        Run::batched(move |rows| Codes::new(isa, &keys[rows], 100).unwrap().len())
    });
    cases.kernel("narrow_codes/i32", |isa| {
        let codes = Width::I32.codes(ROWS, 100);
        Run::batched(move |rows| CodeBuffer::narrowed(isa, codes.codes().slice(rows)))
    });
    cases.kernel("narrow/i64", |isa| {
        let values = data::integers();
        Run::batched(move |rows| numbers::narrow(isa, &values[rows], 0, 1_000_000).unwrap())
    });
    cases.kernel("rebase/u16", |isa| {
        let codes = data::Width::Narrowest.codes(crate::case::ROWS, 60_000);
        Run::batched(move |rows| {
            let own = codes.codes().slice(rows);
            numbers::rebased(isa.into(), own, 60_000, 500_000, 1_000_000, 1_000_000).unwrap()
        })
    });
    cases.kernel("extremes/i64", |isa| {
        let values = data::integers();
        Run::batched(move |rows| numbers::min_max(isa, &values[rows]))
    });
    cases.kernel("min_max_where/i64", |isa| {
        let (values, masks) = (data::integers(), data::masks(95));
        Run::batched(move |rows| {
            let mask = &masks[rows.start / BATCH];
            numbers::min_max_where(isa, &values[rows], mask).unwrap()
        })
    });
    cases.kernel("multiply/i64", |isa| {
        let (values, mut arena) = (data::integers(), Arena::default());
        Run::batched(move |rows| {
            let right = Operand::Column(&values[..BATCH]);
            numbers::combined(arena.scratch(isa), Operator::Multiply, &values[rows], right).unwrap()
        })
    });
    for (name, largest) in [("small", 1 << 50), ("large", u64::MAX)] {
        cases.kernel(&format!("remainder/{name}"), move |isa| {
            let (values, by) = (data::integers(), Operand::Constant(97));
            Run::batched(move |rows| {
                divided(isa.into(), Division::Remainder, &values[rows], by, largest).unwrap()
            })
        });
    }
    cases.kernel("total/u8", |isa| {
        let codes = Width::Narrowest.codes(ROWS, 100);
        Run::batched(move |rows| numbers::total(isa, codes.codes().slice(rows)))
    });
    cases.kernel("blend/i64", |isa| {
        let (mut values, masks) = (data::integers(), data::masks(50));
        Run::batched(move |rows| {
            let mask = &masks[rows.start / BATCH];
            numbers::blend(isa, mask, Operand::Constant(7), &mut values[rows]).unwrap();
        })
    });
    cases.single("multiply/i64/arrow", || {
        let array = Int64Array::from(data::integers());
        let right = array.slice(0, BATCH);
        Run::batched(move |rows| {
            arrow_arith::numeric::mul_wrapping(&array.slice(rows.start, BATCH), &right).unwrap()
        })
    });
    for width in Width::BOTH {
        let name = width.name(100);
        cases.kernel(&format!("widen/{name}"), move |isa| {
            let (codes, mut arena) = (width.codes(ROWS, 100), Arena::default());
            Run::batched(move |rows| {
                numbers::widen_in(arena.scratch(isa), codes.codes().slice(rows), 7)
            })
        });
        cases.kernel(&format!("two_digits/{name}"), move |isa| {
            let (high, low) = (width.codes(ROWS, 100), width.codes(ROWS, 7));
            Run::batched(move |rows| {
                append_digit(isa, high.codes().slice(rows.clone()), low.codes().slice(rows))
                    .unwrap()
            })
        });
        cases.kernel(&format!("pack_two/{name}"), move |isa| {
            let (high, low) = (width.codes(ROWS, 100), width.codes(ROWS, 7));
            let mut keys = PackedKeys::default();
            Run::batched(move |rows| {
                keys.clear();
                keys.push_codes(isa, high.codes().slice(rows.clone())).unwrap();
                keys.push_codes(isa, low.codes().slice(rows)).unwrap();
            })
        });
    }
}
