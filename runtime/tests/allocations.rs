//! Point lookups allocate nothing. This is a binary of its own, since it replaces the allocator.

use sigla::{Database, Row, Scalar, ValueRef};

#[test]
fn a_lookup_allocates_nothing() {
    for (key, keys) in [
        ("dense", (0..12_i64).map(Scalar::from).collect::<Vec<_>>()),
        ("sparse", (0..12_i64).map(|n| (n << 40).into()).collect()),
        ("name", (0..12).map(|n| format!("a name that is not inline {n}").into()).collect()),
    ] {
        // Ten rows fill two segments and part of the tail, and two keys have no row.
        let database = Database::builder().segment_rows(4).build().unwrap();
        let mut session = database.session();
        let columns = "dense BIGINT, sparse BIGINT, name VARCHAR, score DOUBLE, day DATE";
        session.execute(&format!("CREATE TABLE t ({columns}, PRIMARY KEY ({key}))")).unwrap();
        for n in 0..10_i64 {
            let values = format!("{n}, {}, 'a name that is not inline {n}', 0.5, NULL", n << 40);
            session.execute(&format!("INSERT INTO t VALUES ({values})")).unwrap();
        }
        let lookup = database.lookup("t", &["sparse", "name", "score", "day"]).unwrap();
        let prepared = session.prepare(&format!("SELECT name AS n, * FROM t WHERE {key} = ?"));
        let (prepared, mut row) = (prepared.unwrap(), Row::new());

        let mut probe_all = || {
            for (n, key) in keys.iter().enumerate() {
                assert_eq!(lookup.get(&[ValueRef::from(key)], &mut row).unwrap(), n < 10);
                assert_eq!(
                    prepared.query_row(std::slice::from_ref(key), &mut row).unwrap(),
                    n < 10
                );
            }
        };
        // The first round grows the row, which also shows that allocations are being counted.
        assert!(allocation_counter::measure(&mut probe_all).count_total > 0);
        assert_eq!(allocation_counter::measure(&mut probe_all).count_total, 0, "{key}");
    }
}
