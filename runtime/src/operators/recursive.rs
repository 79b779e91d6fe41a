//! Recursion: a graph of its own is run round after round, each time on the rows of the one before.
//!
//! A round runs only once a reader has taken the rows of the last, so a limit ends a recursion that
//! has no end of its own. Only those two rounds' rows are held, and for `UNION` every row's key.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use itertools::Itertools;
use sigla_kernels::keys::KeyTable;
use sigla_kernels::{Indices, Mask, Scratch};
use sigla_planner::physical::Output;

use super::keys::{Code, KeyEncoder, KeyLayout};
use super::materialize::{Materialized, Slices, collect};
use crate::exec::{BoxFuture, Context, Field, Job, Layout, Morsel, Reservation, Source, Stream};
use crate::vector::{Batch, Selection};
use crate::{Error, Result};

/// The rows of a round, from those of the one before.
pub(super) type Step =
    Arc<dyn Fn(Arc<Materialized>, Layout, Context) -> BoxFuture<Stream> + Send + Sync>;

pub(super) fn stream(
    seed: Stream,
    step: Step,
    distinct: bool,
    output: &[Output],
    estimated_rows: usize,
    context: &Context,
) -> Result<Stream> {
    let fields = seed.layout.fields().iter().map(|it| it.column.clone().into()).collect_vec();
    let seen = distinct.then(|| Seen::new(&fields, context)).transpose()?;
    let state = State { step, fields, seen, rows: Arc::new(Materialized::new(context)) };
    let rounds = Rounds {
        seed: Some(seed),
        state: Some(state),
        job: None,
        batches: Vec::new().into_iter(),
        context: context.clone(),
    };
    let layout = Layout::new(output.iter().map(|it| it.column.clone().into()), estimated_rows);
    Ok(Stream::new(rounds, layout, context))
}

struct Rounds {
    /// Until the first round.
    seed: Option<Stream>,
    /// The job has it during a round.
    state: Option<State>,
    /// Its error is a result, so that a reader who stops early never meets it.
    job: Option<Job<Result<State>>>,
    /// Those of the last round that are yet to be given.
    batches: std::vec::IntoIter<Batch>,
    context: Context,
}

struct State {
    step: Step,
    /// The columns of the working table, which are the seed's.
    fields: Vec<Field>,
    seen: Option<Seen>,
    /// The working table.
    rows: Arc<Materialized>,
}

impl Source for Rounds {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        loop {
            if let Some(job) = &mut self.job {
                let state = ready!(Pin::new(job).poll(cx));
                self.job = None;
                let state = state?;
                self.batches = state.rows.batches().cloned().collect_vec().into_iter();
                self.state = (state.rows.rows() > 0).then_some(state);
            }
            let Some(state) = self.state.take() else { return Poll::Ready(Ok(None)) };
            if let Some(batch) = self.batches.next() {
                let morsel = Slices { rows: 0..batch.rows, batch, _owner: state.rows.clone() };
                self.state = Some(state);
                return Poll::Ready(Ok(Some(Box::new(morsel))));
            }
            let seed = self.seed.take();
            let round =
                |context| Box::pin(async move { Ok(state.round(seed, context).await) }) as _;
            self.job = Some(self.context.spawn(round));
        }
    }

    fn backlog(&self) -> usize {
        self.batches.as_slice().first().map_or(0, |batch| batch.rows * self.batches.len())
    }
}

impl State {
    async fn round(self, seed: Option<Stream>, context: Context) -> Result<Self> {
        let Self { step, fields, mut seen, rows } = self;
        let stream = match seed {
            Some(seed) => seed,
            None => {
                let layout = rows.layout(&fields, &context)?;
                step(rows, layout, context.clone()).await?
            }
        };
        // A dictionary that this round makes must be paid for once its operators are gone.
        let unowned = |it: &Field| Field { domain: None, ..it.clone() };
        let layout = Layout::new(stream.layout.fields().iter().map(unowned), stream.layout.rows);
        let mut rows = collect(Stream::chain([stream], layout.clone()), &context).await?;
        if let Some(seen) = &mut seen {
            for chunk in rows.take().into_chunks(context.batch_rows) {
                for batch in chunk.batches() {
                    let new = seen.new_rows(context.isa.into(), batch)?;
                    if new.rows > 0 {
                        rows.push(context.isa.into(), &new, &layout)?;
                    }
                }
                context.tick().await;
            }
        }
        Ok(Self { step, fields, seen, rows: Arc::new(rows) })
    }
}

/// Every row so far, as a key. Each round has dictionaries of its own, so keys are of plain values.
struct Seen {
    encoder: KeyEncoder,
    table: KeyTable,
    memory: Reservation,
}

impl Seen {
    fn new(fields: &[Field], context: &Context) -> Result<Self> {
        let code = |it: &Field| Ok((it.data_type().clone(), Code::plain(it.data_type())?));
        let layout = KeyLayout::new(fields.iter().map(code).collect::<Result<Vec<_>>>()?);
        let encoder = KeyEncoder::new(&Arc::new(layout));
        Ok(Self { encoder, table: KeyTable::default(), memory: context.reservation() })
    }

    /// The first of each of these rows that has not been seen.
    fn new_rows(&mut self, scratch: Scratch<'_>, batch: &Batch) -> Result<Batch> {
        let layout = self.encoder.layout.clone();
        let keys = self.encoder.keys(scratch, &batch.columns.iter().collect_vec())?;
        let keys = keys.ok_or_else(|| Error::invalid_plan("a recursion's row is no key"))?;
        let (known, mut ids) = (self.table.len(), Indices::default());
        self.memory.resize(self.table.bytes() + self.table.growth(batch.rows))?;
        self.table.assign(scratch, keys, &layout.hasher.hash(scratch, keys)?, &mut ids)?;
        self.memory.resize(self.table.bytes())?;
        let mut is_due = vec![true; self.table.len() - known];
        let is_new = |id: &u32| {
            (*id as usize).checked_sub(known).is_some_and(|at| std::mem::take(&mut is_due[at]))
        };
        let mask: Mask = ids.as_slice().iter().map(is_new).collect();
        batch.pick(scratch, &Selection::Mask { start: 0, mask: &mask })
    }
}
