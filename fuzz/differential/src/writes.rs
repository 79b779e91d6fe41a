//! Random writes, probes and scans, checked against a `BTreeMap`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use itertools::Itertools;
use sigla::{Database, Row, Scalar, TableOptions, ValueRef};

use crate::answer::Answer;
use crate::{Random, Result};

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
            (
                "s",
                Arc::new(StringArray::from_iter_values(rows.iter().map(|(_, values)| &values.1))),
            ),
        ];
        RecordBatch::try_from_iter(self.columns(&ids).into_iter().chain(values)).unwrap()
    }
}

type Values = (i64, String);
type Model = BTreeMap<i64, Values>;

fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

/// Makes `steps` writes to one table, with probes and scans between them.
///
/// # Panics
/// If the table and the model differ.
pub fn check_writes(random: &Random, steps: usize) -> Result<()> {
    let key = random.pick(&[Key::Dense, Key::Sparse, Key::Text, Key::Pair]);
    // The last is the only one whose tail is shorter than its segments.
    let (segment_rows, ids) = random.pick(&[(3, 60), (16, 120), (50, 200), (5000, 4000)]);
    let builder = Database::builder().threads(1).segment_rows(segment_rows);
    let database = builder.low_cardinality_threshold(random.pick(&[8, 65_535, 65_535])).build()?;
    let options = TableOptions::default().primary_key(key.names().iter().copied());
    database.create_table("t", &key.rows(&[]).schema(), [key.rows(&[])], &options)?;

    let (lookup, mut row) = (database.lookup("t", &["n", "s"])?, Row::new());
    let condition = key.names().iter().map(|name| format!("{name} = ?")).join(" AND ");
    let prepared = database.session().prepare(&format!("SELECT n, s FROM t WHERE {condition}"))?;
    let (mut table, probes) = (Twins { database, model: Model::new(), key, ids }, random.fork());
    for step in 1..=steps {
        table.write(random)?;
        for id in (0..12).map(|_| probes.within(0..=ids)) {
            let (parts, values) = (key.parts(id), table.model.get(&id));
            let wanted = values.map_or(vec![], |(n, s)| vec![(*n).into(), ValueRef::String(s)]);
            let found = lookup.get(&parts.iter().map_into().collect_vec(), &mut row)?;
            assert_eq!((found, row.iter().collect()), (values.is_some(), wanted.clone()));
            let found = prepared.query_row(&parts, &mut row)?;
            assert_eq!((found, row.iter().collect()), (values.is_some(), wanted));
        }
        let id = probes.within(0..=ids);
        let wanted = table.model.get(&id).map(|(n, s)| format!("{n} {s}")).unwrap_or_default();
        let result = prepared.execute(&key.parts(id))?;
        assert_eq!(Answer::new(&result.schema, &result.batches, 0)?.to_string(), wanted);
        if step % 25 == 0 || step == steps {
            table.check_scans()?;
        }
    }
    Ok(())
}

/// A table and its model, whose rows have ids up to `ids`.
struct Twins {
    database: Database,
    model: Model,
    key: Key,
    ids: i64,
}

impl Twins {
    fn write(&mut self, random: &Random) -> Result<()> {
        let Self { ref database, ref mut model, key, ids } = *self;
        let (most, bulk) = (if random.percent(12) { ids / 3 } else { 3 }, random.fork());
        let text = || format!("s{}", bulk.below(12));
        let row = || (bulk.within(0..=ids), (bulk.within(-9..=9) * 1000, text()));
        let rows = bulk.several(0..=most, row);
        let keys = rows.iter().map(|(id, _)| *id).collect_vec();
        let existing = keys.iter().unique().filter(|id| model.contains_key(id)).count();
        let firsts = rows.iter().unique_by(|(id, _)| *id).cloned();
        let batches = rows.chunks(random.below(8) + 1).map(|rows| key.rows(rows));
        match random.below(40) {
            0..10 => {
                let is_fresh = existing == 0 && keys.iter().all_unique();
                assert_eq!(database.append("t", batches).is_ok(), is_fresh);
                model.extend(firsts.filter(|_| is_fresh));
            }
            10..24 => {
                database.upsert("t", batches)?;
                model.extend(firsts);
            }
            24..30 => {
                let batch = RecordBatch::try_from_iter(key.columns(&keys))?;
                assert_eq!(database.delete("t", [batch])?, existing);
                model.retain(|id, _| !keys.contains(id));
            }
            30..34 => {
                let changes = ("n", integers(rows.iter().map(|(_, values)| values.0)));
                let batch =
                    RecordBatch::try_from_iter([changes].into_iter().chain(key.columns(&keys)))?;
                assert_eq!(database.update("t", [batch])?, existing);
                for (id, (n, _)) in firsts {
                    model.entry(id).and_modify(|values| values.0 = n);
                }
            }
            34..37 => {
                let s = text();
                let update = format!("UPDATE t SET n = n + 1 WHERE s = '{s}'");
                let matching = model.values().filter(|values| values.1 == s).count();
                assert_eq!(database.session().execute(&update)?.rows_changed, Some(matching));
                model.values_mut().filter(|values| values.1 == s).for_each(|values| values.0 += 1);
            }
            37..39 => {
                let id = random.within(0..=ids);
                database
                    .session()
                    .execute(&format!("DELETE FROM t WHERE {}", key.condition(id)))?;
                model.remove(&id);
            }
            _ => database.compact("t")?,
        }
        Ok(())
    }

    fn check_scans(&self) -> Result<()> {
        let (model, session) = (&self.model, &mut self.database.session());
        for is_on in [true, false] {
            session.set("cbo_enable_low_cardinality_optimize", is_on)?;
            let mut ask = |query| Answer::of(session, query).map(|answer| answer.to_string());
            let mut rows = model.iter().map(|(id, (n, s))| format!("{id} {n} {s}"));
            assert_eq!(ask("SELECT id, n, s FROM t ORDER BY id")?, rows.join(", "));
            let groups = model.values().map(|(_, s)| s).sorted().dedup_with_count();
            let groups = groups.map(|(count, s)| format!("{s} {count}")).join(", ");
            assert_eq!(ask("SELECT s, count(*) FROM t GROUP BY s ORDER BY s")?, groups);
            let groups = model.values().map(|(n, _)| n).sorted().dedup().join(", ");
            assert_eq!(ask("SELECT n FROM t GROUP BY n ORDER BY n")?, groups);
            assert_eq!(ask("SELECT count(*) FROM t [_META_]")?, model.len().to_string());
        }
        Ok(())
    }
}
