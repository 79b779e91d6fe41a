//! Serialized plans that are nearly right. Each must be refused, or else run without a fault.
//!
//! Changed bytes seldom get far, so most changes are to a plan's JSON: a part is swapped for one with
//! the same name from some plan, in one place or wherever it occurs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::{DataType, SchemaRef, TimeUnit};
use itertools::Itertools;
use serde_json::Value;
use sigla::planner::physical::PhysicalPlan;
use sigla::planner::types;
use sigla::{Database, Error, Input, MemoryLimit, Session, TableOptions};

use crate::data::Kind;
use crate::garbled::{RARITIES, is_our_fault};
use crate::scenario::{Scenario, Step};
use crate::{Random, Result};

/// The nodes and types that neither the writer of queries nor the rarities have.
const ODDITIES: &str = include_str!("oddities.sql");

/// Tiny tables, and plans on them to damage.
pub struct Damaged {
    session: Session,
    /// Each as JSON, with the states that it reads if it was cut from a larger one.
    plans: Vec<(Value, Option<States>)>,
    /// The different parts of all plans, by their names.
    parts: BTreeMap<String, Vec<Value>>,
}

type States = (SchemaRef, Vec<RecordBatch>);

/// How far a damaged plan got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    /// It could not be deserialized.
    Unreadable,
    /// It did not pass the plan check.
    Refused,
    /// It ran, to its end or to a fair error.
    Ran,
}

impl Damaged {
    /// Always the same tables and plans, so that a choice of changes replays by itself.
    pub fn new() -> Result<Self> {
        let scenario = Scenario::of_size(0, Random::new(0), &Kind::WEIGHTED, 20, 120)?;
        let database = scenario.load(Database::builder().threads(1).segment_rows(8))?;
        add_opaque_table(&database)?;
        let mut session = database.session();
        session.execute(
            "CREATE TABLE keyed (id INT, text6 VARCHAR, v INT, PRIMARY KEY (id, text6))",
        )?;
        session.execute("INSERT INTO keyed VALUES (1, 'a', 1), (2, 'b', NULL)")?;
        session.set_timeout(Some(Duration::from_secs(1)));
        session.set_memory_budget(Some(Arc::new(MemoryLimit::new(64 << 20))));

        let written = scenario.steps.iter().filter_map(|step| match step {
            Step::Query(query) => Some(query.sql.as_str()).filter(|sql| sql.len() < 600),
            Step::Write(_) => None,
        });
        let mut whole =
            written.chain(RARITIES.lines()).flat_map(|sql| session.plan(sql, &[])).collect_vec();
        for sql in ODDITIES.lines() {
            whole.extend(vec![
                session.plan(sql, &[]).map_err(|error| format!("{error}\n{sql}"))?;
                4
            ]);
        }
        let mut plans = Vec::new();
        for plan in whole {
            plans.push((serde_json::to_value(&plan)?, None));
            let Ok(split) = plan.split_aggregate("states") else { continue };
            plans.push((serde_json::to_value(&split.partial)?, None));
            let states = session.stream_physical(split.partial, Vec::new())?;
            let (schema, Ok(batches)) = (states.schema(), states.try_collect()) else { continue };
            let states = Some((schema, batches));
            plans.push((serde_json::to_value(&split.merge)?, states.clone()));
            plans.push((serde_json::to_value(&split.finish)?, states));
        }
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for (plan, _) in &plans {
            for Part { name, pointer } in parts_of(plan, true) {
                parts.entry(name).or_default().extend(plan.pointer(&pointer).cloned());
            }
        }
        let distinct = |(name, all): (_, Vec<Value>)| (name, all.into_iter().unique().collect());
        Ok(Self { session, plans, parts: parts.into_iter().map(distinct).collect() })
    }

    /// Damages some plan, and tries to run it.
    pub fn check(&self, random: &Random) -> Result<Fate> {
        let (json, states) = &self.plans[random.below(self.plans.len())];
        let mut json = json.clone();
        let plan = if random.percent(15) {
            let mut bytes = postcard::to_allocvec(&serde_json::from_value::<PhysicalPlan>(json)?)?;
            for _ in 0..random.within(1..=3) {
                let (at, byte) = (random.below(bytes.len()), random.pick(&[3, 30, 256]));
                bytes[at] = random.below(byte) as u8;
            }
            postcard::from_bytes(&bytes).ok()
        } else {
            (0..random.pick(&[1, 1, 1, 2, 3])).for_each(|_| self.damage(&mut json, random));
            serde_json::from_value(json).ok()
        };
        self.run(plan, states.as_ref())
    }

    /// Tries to run any bytes as a plan.
    pub fn check_bytes(&self, bytes: &[u8]) -> Result<Fate> {
        self.run(postcard::from_bytes(bytes).ok(), None)
    }

    fn damage(&self, plan: &mut Value, random: &Random) {
        // By name first, or the many columns would take nearly all changes.
        let own = parts_of(plan, random.percent(5));
        let names = own.iter().map(|part| &part.name).unique().collect_vec();
        let Some(name) = names.get(random.below(names.len().max(1))) else { return };
        let alike =
            own.iter().filter(|part| part.name == **name).map(|part| &part.pointer).collect_vec();
        let (pointer, other) = (random.pick(&alike), random.pick(&alike));
        let old = plan.pointer(pointer).cloned().unwrap_or_default();
        let new = match (&old, self.parts.get(*name), random.below(10)) {
            (_, Some(parts), 0..4) => parts[random.below(parts.len())].clone(),
            (Value::Bool(flag), ..) => (!flag).into(),
            (Value::Number(_), _, 4..8) => {
                random.pick(&[0, 1, 2, 3, 7, 38, 39, u32::MAX.into(), u64::MAX]).into()
            }
            (Value::String(text), _, 4..8) if text.parse::<f64>().is_ok() => random
                .pick(&[
                    "0",
                    "-1",
                    "NaN",
                    "inf",
                    "1e30",
                    "9223372036854775807",
                    "-9223372036854775808",
                ])
                .into(),
            (Value::Array(items), _, choice @ 4..9) if !items.is_empty() => {
                let (mut items, at, other) =
                    (items.clone(), random.below(items.len()), random.below(items.len()));
                match choice {
                    4 => items.clear(),
                    5 | 6 => drop(items.remove(at)),
                    7 => items.insert(at, items[other].clone()),
                    _ => items.swap(at, other),
                }
                items.into()
            }
            _ => plan.pointer(other).cloned().unwrap_or_default(),
        };
        let is_everywhere = random.percent(40);
        // A column's id has many names.
        let is_same = |part: &Part| {
            part.name == **name || old.is_number() && **name == "id" && !part.is_count()
        };
        for part in own.iter().filter(|it| it.pointer == *pointer || is_everywhere && is_same(it)) {
            plan.pointer_mut(&part.pointer)
                .filter(|it| **it == old)
                .into_iter()
                .for_each(|it| *it = new.clone());
        }
    }

    fn run(&self, plan: Option<PhysicalPlan>, states: Option<&States>) -> Result<Fate> {
        let Some(plan) = plan else { return Ok(Fate::Unreadable) };
        if plan.check().is_err() {
            return Ok(Fate::Refused);
        }
        let lines = plan.describe().join("\n");
        let blame = |error: &dyn std::fmt::Display| format!("{error}\n{lines}");
        if let Ok(split) = plan.split_aggregate("other states") {
            [split.partial, split.merge, split.finish]
                .iter()
                .try_for_each(PhysicalPlan::check)
                .map_err(|it| blame(&it))?;
        }
        let input = states.map(|(schema, batches)| Input::new("states", schema, batches.clone()));
        let rows = self.session.stream_physical(plan, input.transpose()?.into_iter().collect());
        match rows.and_then(|rows| rows.take(50).try_collect::<_, Vec<_>, _>()) {
            Ok(batches) => {
                let mut arrays = batches.iter().flat_map(RecordBatch::columns);
                arrays
                    .try_for_each(|array| array.to_data().validate_full())
                    .map_err(|it| blame(&it))?;
            }
            Err(error) if is_our_fault(&error) || matches!(error, Error::Panicked { .. }) => {
                return Err(blame(&error).into());
            }
            Err(_) => {}
        }
        Ok(Fate::Ran)
    }
}

/// A table of the types that SQL cannot make.
fn add_opaque_table(database: &Database) -> Result<()> {
    let pair = DataType::Struct(vec![types::field("a", DataType::Int32)].into());
    let columns = [
        ("blob", types::BLOB),
        ("uuid", types::UUID),
        ("clock", DataType::Time64(TimeUnit::Microsecond)),
        ("wide", DataType::Decimal256(50, 2)),
        ("numbers", types::list_type(DataType::Int32)),
        ("entries", types::map_type(DataType::Utf8View, pair.clone())),
        ("pair", pair),
        ("nothing", DataType::Null),
    ];
    let columns = columns.map(|(name, data_type)| (name, new_null_array(&data_type, 3), true));
    let rows = RecordBatch::try_from_iter_with_nullable(columns)?;
    database.create_table("opaque", &rows.schema(), [rows], &TableOptions::default())?;
    Ok(())
}

/// A place in a plan's JSON.
struct Part {
    /// That of its field, with `[]` for each list between that and it.
    name: String,
    pointer: String,
}

impl Part {
    fn is_count(&self) -> bool {
        ["args", "inputs", "columns[][]"].contains(&&*self.name) || self.name.ends_with("128[]")
    }
}

fn parts_of(plan: &Value, with_tables: bool) -> Vec<Part> {
    let (mut parts, mut pending) = (Vec::new(), vec![(plan, String::new(), String::new())]);
    while let Some((value, name, pointer)) = pending.pop() {
        match value {
            Value::Object(fields) if with_tables || !fields.contains_key("schema") => {
                pending.extend(
                    fields.iter().map(|(key, it)| (it, key.clone(), format!("{pointer}/{key}"))),
                );
            }
            Value::Array(items) => {
                let items = items.iter().enumerate();
                pending.extend(
                    items.map(|(at, it)| (it, format!("{name}[]"), format!("{pointer}/{at}"))),
                );
            }
            _ => {}
        }
        parts.push(Part { name, pointer });
    }
    parts
}
