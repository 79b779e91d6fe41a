//! Instruction counts of each kernel, the planner and a point query. Valgrind hides AVX-512, so
//! they cover scalar code and the widest instruction set that it shows: AVX2 or NEON.

#![expect(missing_docs, reason = "iai-callgrind's macros make public items")]

use iai_callgrind::{library_benchmark, library_benchmark_group, main};
use sigla_benches::{Run, cases};
use sigla_kernels::Isa;

fn prepare(name: &str) -> Run {
    let case = cases().into_iter().find(|case| case.to_string() == name);
    case.unwrap_or_else(|| panic!("no workload is named {name}")).prepare()
}

macro_rules! counts {
    ($($kernel:ident: $workload:literal,)*) => {
        $(
            #[library_benchmark]
            #[bench::scalar(prepare(&format!("{}/{}", $workload, Isa::SCALAR)))]
            #[bench::simd(prepare(&format!("{}/{}", $workload, Isa::detect())))]
            fn $kernel(mut run: Run) -> Run {
                (run.pass)();
                // Returned, so that freeing the data is not counted.
                run
            }
        )*
        library_benchmark_group!(name = kernels; benchmarks = $($kernel),*);
    };
}

counts! {
    keep_range_u8: "keep_range/u8",
    keep_range_i32: "keep_range/i32",
    keep_small_set: "keep_set/100/u8",
    keep_large_set: "keep_set/60000/u16",
    keep_compared: "keep_compared/i64",
    select_sparse: "select/1%",
    select_dense: "select/50%",
    compact_u8: "compact/50%/u8",
    compact_i32: "compact/50%/i32",
    compact_bits: "compact/50%/bits",
    remap_u8: "remap/25/u8",
    remap_i32: "remap/250/i32",
    check_codes: "check_codes/i32",
    narrow_codes: "narrow_codes/i32",
    narrow: "narrow/i64",
    extremes: "extremes/i64",
    widen: "widen/u8",
    multiply: "multiply/i64",
    remainder: "remainder/small",
    total: "total/u8",
    blend: "blend/i64",
    unpack_u8: "unpack/3_bits",
    unpack_u16: "unpack/12_bits",
    plain_integers: "plain_integers/i32",
    spread: "spread/95%",
    two_digits: "two_digits/u8",
    pack_two: "pack_two/u8",
    count_few: "count/4/u8",
    count_many: "count/10000/u16",
    count_in_bytes: "count_in_bytes/10000/u16",
    sum_one: "sum/1/u8",
    sum_many: "sum/250/u8",
    sum_floats: "sum_floats/4/u8",
    min: "min/4/u8",
    group_table: "group_table/10000",
    direct_build: "join_build/10000/direct",
    direct_probe: "join_probe/10000/direct",
    hash_build: "join_build/10000/hash",
    hash_probe: "join_probe/10000/hash",
    range_probe: "range_probe/1000",
    bloom_build: "join_build/10000/bloom",
    bloom: "bloom/10000",
    present_codes: "present_codes/60000/u16",
    concat_codes: "concat_codes/u16",
    sort_codes: "sort/codes_100",
    sort_integers: "sort/i64",
    top_100: "top_100/three_codes",
    contains: "contains/urls",
    char_lengths: "char_lengths/urls",
    field: "field/urls",
    compare_strings: "compare_strings/urls",
    partition: "partition/u16",
    probe_hit: "probe/100000/hit",
    probe_miss: "probe/100000/miss",
    probe_dense: "probe/100000/dense",
    probe_batched: "probe/100000/hit/batched",
}

#[library_benchmark]
#[bench::plan(prepare("query/plan"))]
#[bench::prepared_point(prepare("query/prepared_point"))]
#[bench::text_point(prepare("query/text_point"))]
fn query(mut run: Run) -> Run {
    (run.pass)();
    run
}
library_benchmark_group!(name = queries; benchmarks = query);

main!(library_benchmark_groups = kernels, queries);
