//! The ways in which a host can drive a query.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use sigla::planner::physical::{Operator, PhysicalPlan};
use sigla::{ArrowTable, Input, Profile, QueryResult, Result, ResultStream, Session, Step};

use crate::parquet;
use crate::random::Random;

#[derive(Clone, Copy)]
pub(super) enum Drive {
    /// `Session::execute`.
    Whole,
    /// Tasks, each stepped at random and only when its waker allows.
    Stepped,
    /// A plan that is cut at an aggregate. Its states are dealt out, merged, and brought together.
    Split,
    /// A plan that has been through a self-describing format and a binary one.
    Serialized,
    /// Each table that is scanned once is an input, and every batch has its own layouts.
    Inputs,
    /// Each table is read in place, from such batches or from a Parquet file.
    Sources,
    /// Each table is a view of files on disk, in any format.
    Files,
}

pub(super) struct Rows {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    pub profile: Option<Profile>,
}

impl From<QueryResult> for Rows {
    fn from(QueryResult { schema, batches, profile, .. }: QueryResult) -> Self {
        Self { schema, batches, profile }
    }
}

impl Drive {
    pub fn run(self, session: &mut Session, sql: &str, random: &Random) -> Result<Rows> {
        match self {
            // Writing the files takes far longer than a query.
            Self::Files if random.percent(30) => {
                super::files::run(session, sql, random).map(Rows::from)
            }
            Self::Whole | Self::Files => session.execute(sql).map(Rows::from),
            Self::Stepped => stepped(session.stream(sql, Vec::new())?, random),
            Self::Split => split(session, session.plan(sql, &[])?, random),
            Self::Serialized => stepped(
                session.stream_physical(read_back(&session.plan(sql, &[])?), Vec::new())?,
                random,
            ),
            Self::Inputs => {
                let (mut scanned, mut inputs) = (Vec::new(), Vec::new());
                scanned_tables(&session.plan(sql, &[])?, &mut scanned);
                for name in scanned.iter().unique() {
                    inputs.push(as_input(session, name, random)?);
                    let mut names = Vec::new();
                    scanned_tables(&session.plan(sql, &inputs)?, &mut names);
                    let is_rescanned = |input: &Input| {
                        names.iter().filter(|it| **it == input.definition().name).count() > 1
                    };
                    if inputs.iter().any(is_rescanned) {
                        inputs.pop();
                    }
                }
                stepped(session.stream(sql, inputs)?, random)
            }
            Self::Sources => {
                let mut scanned = Vec::new();
                scanned_tables(&session.plan(sql, &[])?, &mut scanned);
                let inputs = scanned.iter().unique().map(|name| as_source(session, name, random));
                stepped(session.stream(sql, inputs.try_collect()?)?, random)
            }
        }
    }
}

fn read_back(plan: &PhysicalPlan) -> PhysicalPlan {
    let json = serde_json::to_string(plan).expect("every plan can be serialized");
    let read: PhysicalPlan = serde_json::from_str(&json).expect("its JSON is sound");
    let bytes = postcard::to_allocvec(&read).expect("every plan can be serialized");
    let read = postcard::from_bytes(&bytes).expect("its bytes are sound");
    assert_eq!(&read, plan);
    read
}

struct IsWoken(AtomicBool);

impl Wake for IsWoken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

fn stepped(stream: ResultStream, random: &Random) -> Result<Rows> {
    let (schema, mut batches) = (stream.schema(), Vec::new());
    let tasks = stream.into_tasks(random.pick(&[1, 2, 5]));
    let mut tasks =
        tasks.into_iter().map(|task| (task, Arc::new(IsWoken(true.into())))).collect_vec();
    while !tasks.is_empty() {
        let awake = tasks.iter().positions(|(_, is_woken)| is_woken.0.load(Relaxed)).collect_vec();
        assert!(!awake.is_empty(), "every task is blocked, and none has been woken");
        let position = random.pick(&awake);
        let (task, is_woken) = &mut tasks[position];
        is_woken.0.store(false, Relaxed);
        match task.step(&Waker::from(is_woken.clone()))? {
            Step::Blocked => continue,
            Step::Done => {
                tasks.swap_remove(position);
                continue;
            }
            Step::Output(batch) => batches.push(batch),
            Step::Progress => {}
        }
        is_woken.0.store(true, Relaxed);
    }
    Ok(Rows { schema, batches, profile: None })
}

fn split(session: &Session, plan: PhysicalPlan, random: &Random) -> Result<Rows> {
    let Ok(parts) = plan.split_aggregate("states") else {
        return stepped(session.stream_physical(plan, Vec::new())?, random);
    };
    let states = stepped(session.stream_physical(parts.partial, Vec::new())?, random)?;
    let input = |batches: Vec<RecordBatch>| {
        Input::new("states", &states.schema, batches).map(|input| vec![input])
    };
    let (merge, mut shares, mut merged) =
        (session.prepare_physical(parts.merge)?, [vec![], vec![]], Vec::new());
    for batch in &states.batches {
        let cut = random.below(batch.num_rows() + 1);
        shares[0].push(batch.slice(0, cut));
        shares[1].push(batch.slice(cut, batch.num_rows() - cut));
    }
    // With no keys, a merge of no states still gives one, which must change nothing.
    for share in shares {
        merged.extend(stepped(merge.stream(input(share)?)?, random)?.batches);
    }
    stepped(session.stream_physical(parts.finish, input(merged)?)?, random)
}

fn scanned_tables(plan: &PhysicalPlan, names: &mut Vec<String>) {
    if let Operator::Scan(scan) = &plan.operator {
        names.push(scan.table.name.clone());
    }
    plan.inputs.iter().for_each(|input| scanned_tables(input, names));
}

fn as_input(session: &Session, name: &str, random: &Random) -> Result<Input> {
    let (schema, batches) = in_any_layouts(session, name, random)?;
    let count = batches.iter().map(RecordBatch::num_rows).sum::<usize>();
    Ok(Input::new(name, &schema, batches)?.estimated_rows(count as u64))
}

fn as_source(session: &Session, name: &str, random: &Random) -> Result<Input> {
    let rows = session.stream(&format!("SELECT * FROM {name}"), Vec::new())?;
    let (schema, batches) = (rows.schema(), rows.collect::<Result<Vec<_>>>()?);
    // The parquet crate cannot write every type.
    if random.percent(75)
        && let Ok(bytes) = parquet::write(schema, &batches, random)
    {
        return Input::from_source(name, Arc::new(parquet::open(bytes)?));
    }
    let (schema, batches) = in_any_layouts(session, name, random)?;
    Input::from_source(name, Arc::new(ArrowTable::new(Arc::new(schema), batches)?))
}

fn in_any_layouts(
    session: &Session,
    name: &str,
    random: &Random,
) -> Result<(Schema, Vec<RecordBatch>)> {
    let rows = session.stream(&format!("SELECT * FROM {name}"), Vec::new())?;
    let keyed =
        |values: &DataType| DataType::Dictionary(DataType::Int32.into(), values.clone().into());
    let fields = rows
        .schema()
        .fields()
        .iter()
        .map(|field| match field.data_type() {
            DataType::Utf8View if random.percent(80) => {
                Field::new(field.name(), keyed(&DataType::Utf8), true)
            }
            _ => Field::clone(field),
        })
        .collect_vec();
    let laid_out = |array: &ArrayRef| match array.data_type() {
        flat if (flat.is_integer() || flat.is_string()) && random.percent(10) => {
            let ends = Field::new("run_ends", DataType::Int32, false);
            let values = Field::new("values", flat.clone(), true);
            arrow_cast::cast(array, &DataType::RunEndEncoded(ends.into(), values.into()))
        }
        DataType::Utf8View if random.percent(90) => {
            arrow_cast::cast(&arrow_cast::cast(array, &DataType::Utf8)?, &keyed(&DataType::Utf8))
        }
        integers if integers.is_integer() && random.percent(50) => {
            arrow_cast::cast(array, &keyed(integers))
        }
        _ => Ok(array.clone()),
    };
    let mut batches = Vec::new();
    let (schema, mut rows) = (rows.schema(), rows.collect::<Result<Vec<_>>>()?);
    if random.percent(30) {
        rows = vec![arrow_select::concat::concat_batches(&schema, &rows)?];
    }
    for batch in rows {
        let columns: Vec<_> = batch.columns().iter().map(laid_out).try_collect()?;
        let batch = RecordBatch::try_from_iter_with_nullable(
            fields.iter().zip(columns).map(|(field, it)| (field.name(), it, true)),
        )?;
        // Both halves have the whole batch's dictionaries.
        let cut = random.below(batch.num_rows() + 1);
        batches.extend([batch.slice(0, cut), batch.slice(cut, batch.num_rows() - cut)]);
    }
    Ok((Schema::new(fields), batches))
}
