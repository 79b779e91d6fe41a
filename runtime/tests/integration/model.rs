//! Random writes, probes and scans, checked against a `BTreeMap`.

use std::collections::BTreeMap;

use arrow_array::{ArrayRef, RecordBatch};
use fastrand::Rng;
use itertools::Itertools;
use sigla::{Database, Row, Scalar, ValueRef};

use crate::support::*;

/// Each kind of key takes another path through the index.
#[derive(Clone, Copy, Debug)]
enum Key {
    Dense,
    Sparse,
    Text,
    Pair,
}

impl Key {
    fn names(self) -> &'static [&'static str] {
        if let Self::Pair = self { &["k", "l"] } else { &["k"] }
    }

    /// The key of the model's row `id`.
    fn parts(self, id: i64) -> Vec<Scalar> {
        match self {
            Self::Dense => vec![(id - 50).into()],
            Self::Sparse => vec![((id - 50) << 40).into()],
            Self::Text => vec![format!("a long prefix that all share {id}").into()],
            Self::Pair => vec![(id % 7).into(), (id / 7).to_string().into()],
        }
    }

    fn columns(self, ids: &[i64]) -> Vec<(&'static str, ArrayRef)> {
        let column = |(part, name): (usize, &&'static str)| {
            let values = ids.iter().map(|id| self.parts(*id).remove(part)).collect_vec();
            (*name, Scalar::array_of(self.parts(0)[part].data_type(), &values).unwrap())
        };
        self.names().iter().enumerate().map(column).collect()
    }

    fn condition(self, id: i64) -> String {
        let parts = self.names().iter().zip(self.parts(id));
        parts.map(|(name, value)| format!("{name} = {value}")).join(" AND ")
    }

    fn rows(self, rows: &[(i64, Values)]) -> RecordBatch {
        let ids = rows.iter().map(|(id, _)| *id).collect_vec();
        let values = [
            ("id", integers(ids.clone())),
            ("n", integers(rows.iter().map(|(_, values)| values.0))),
            ("s", strings(rows.iter().map(|(_, values)| &values.1))),
        ];
        RecordBatch::try_from_iter(self.columns(&ids).into_iter().chain(values)).unwrap()
    }
}

type Values = (i64, String);
type Model = BTreeMap<i64, Values>;

fn write(database: &Database, model: &mut Model, key: Key, ids: i64, random: &mut Rng) {
    let count =
        if random.u8(..8) == 0 { random.usize(..ids as usize / 3) } else { random.usize(..4) };
    let row = |_| (random.i64(0..ids), (random.i64(-9..9) * 1000, format!("s{}", random.u8(..12))));
    let rows = (0..count).map(row).collect_vec();
    let keys = rows.iter().map(|(id, _)| *id).collect_vec();
    let existing = keys.iter().unique().filter(|id| model.contains_key(id)).count();
    let firsts = rows.iter().unique_by(|(id, _)| *id).cloned();
    let batches = rows.chunks(random.usize(1..9)).map(|rows| key.rows(rows));
    match random.u8(..40) {
        0..10 => {
            let is_fresh = existing == 0 && keys.iter().all_unique();
            assert_eq!(database.append("t", batches).is_ok(), is_fresh);
            model.extend(firsts.filter(|_| is_fresh));
        }
        10..24 => {
            database.upsert("t", batches).unwrap();
            model.extend(firsts);
        }
        24..30 => {
            let batch = RecordBatch::try_from_iter(key.columns(&keys)).unwrap();
            assert_eq!(database.delete("t", [batch]).unwrap(), existing);
            model.retain(|id, _| !keys.contains(id));
        }
        30..34 => {
            let changes = ("n", integers(rows.iter().map(|(_, values)| values.0)));
            let batch = RecordBatch::try_from_iter([changes].into_iter().chain(key.columns(&keys)));
            assert_eq!(database.update("t", [batch.unwrap()]).unwrap(), existing);
            for (id, (n, _)) in firsts {
                model.entry(id).and_modify(|values| values.0 = n);
            }
        }
        34..37 => {
            let s = format!("s{}", random.u8(..12));
            run(&mut database.session(), &format!("UPDATE t SET n = n + 1 WHERE s = '{s}'"));
            model.values_mut().filter(|values| values.1 == s).for_each(|values| values.0 += 1);
        }
        37..39 => {
            let id = random.i64(0..ids);
            run(&mut database.session(), &format!("DELETE FROM t WHERE {}", key.condition(id)));
            model.remove(&id);
        }
        _ => database.compact("t").unwrap(),
    }
}

fn check_scans(database: &Database, model: &Model) {
    let mut rows = model.iter().map(|(id, (n, s))| format!("{id} {n} {s}"));
    assert_eq!(ask(database, "SELECT id, n, s FROM t ORDER BY id"), rows.join(", "));
    let groups = model.values().map(|(_, s)| s).sorted().dedup_with_count();
    let groups = groups.map(|(count, s)| format!("{s} {count}")).join(", ");
    assert_eq!(ask(database, "SELECT s, count(*) FROM t GROUP BY s ORDER BY s"), groups);
    let groups = model.values().map(|(n, _)| n).sorted().dedup().join(", ");
    assert_eq!(ask(database, "SELECT n FROM t GROUP BY n ORDER BY n"), groups);
    assert_eq!(ask(database, "SELECT count(*) FROM t [_META_]"), model.len().to_string());
}

fn check(key: Key) {
    // The last is the only one whose tail is shorter than its segments.
    for (seed, segment_rows, ids) in [(1, 3, 60), (2, 16, 120), (3, 50, 200), (4, 5000, 4000)] {
        let (random, mut model) = (&mut Rng::with_seed(seed), Model::new());
        let database = small_segments(segment_rows);
        create(&database, key.names(), vec![key.rows(&[])]);
        let (lookup, mut row) = (database.lookup("t", &["n", "s"]).unwrap(), Row::new());
        let condition = key.names().iter().map(|name| format!("{name} = ?")).join(" AND ");
        let prepared = database.session().prepare(&format!("SELECT n, s FROM t WHERE {condition}"));
        let prepared = prepared.unwrap();

        for step in 0..250 {
            write(&database, &mut model, key, ids, random);
            for id in (0..12).map(|_| random.i64(0..ids)) {
                let (parts, values) = (key.parts(id), model.get(&id));
                let wanted = values.map_or(vec![], |(n, s)| vec![(*n).into(), ValueRef::String(s)]);
                let found = lookup.get(&parts.iter().map_into().collect_vec(), &mut row).unwrap();
                assert_eq!((found, row.iter().collect()), (values.is_some(), wanted.clone()));
                let found = prepared.query_row(&parts, &mut row).unwrap();
                assert_eq!((found, row.iter().collect()), (values.is_some(), wanted));
            }
            let id = random.i64(0..ids);
            let wanted = model.get(&id).map(|(n, s)| format!("{n} {s}")).unwrap_or_default();
            assert_eq!(text(prepared.execute(&key.parts(id))), wanted);
            if step % 25 == 24 {
                check_scans(&database, &model);
            }
        }
    }
}

#[test]
fn dense_keys() {
    check(Key::Dense);
}

#[test]
fn sparse_keys() {
    check(Key::Sparse);
}

#[test]
fn string_keys() {
    check(Key::Text);
}

#[test]
fn composite_keys() {
    check(Key::Pair);
}
