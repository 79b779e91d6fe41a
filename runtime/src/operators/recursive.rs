//! Recursion: a graph of its own is run round after round, each time on the rows of the one before.
//!
//! A round runs only once a reader has taken the rows of the last, so a limit ends a recursion that
//! has no end of its own. Only those two rounds' rows are kept, and they may spill. For `UNION`, every
//! row's key stays in memory.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use itertools::Itertools;
use sigla_planner::physical::Output;

use super::keys::Seen;
use super::materialize::Spool;
use crate::Result;
use crate::exec::{BoxFuture, Context, Field, Job, Layout, Morsel, Source, Stream};

/// The rows of a round, from those of the one before.
pub(super) type RunRound = Arc<dyn Fn(Spool, Layout, Context) -> BoxFuture<Stream> + Send + Sync>;

pub(super) fn stream(
    seed: Stream,
    step: RunRound,
    distinct: bool,
    output: &[Output],
    estimated_rows: usize,
    context: &Context,
) -> Result<Stream> {
    let fields = seed.layout.fields().iter().map(|it| it.column.clone().into()).collect_vec();
    let seen = distinct.then(|| Seen::new(&fields, context)).transpose()?;
    let state = State { step, fields, seen, rows: Spool::default() };
    let rounds = Rounds {
        seed: Some(seed),
        state: Some(state),
        job: None,
        rows: Box::new(Spool::default().source()),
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
    rows: Box<dyn Source>,
    context: Context,
}

struct State {
    step: RunRound,
    /// The columns of the working table, which are the seed's.
    fields: Vec<Field>,
    seen: Option<Seen>,
    /// The working table.
    rows: Spool,
}

impl Source for Rounds {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        loop {
            if let Some(job) = &mut self.job {
                let state = ready!(Pin::new(job).poll(cx));
                self.job = None;
                let state = state?;
                self.rows = Box::new(state.rows.clone().source());
                self.state = (state.rows.rows() > 0).then_some(state);
            }
            if let Some(morsel) = ready!(self.rows.poll_next(cx))? {
                return Poll::Ready(Ok(Some(morsel)));
            }
            let Some(state) = self.state.take() else { return Poll::Ready(Ok(None)) };
            let seed = self.seed.take();
            let round =
                |context| Box::pin(async move { Ok(state.round(seed, context).await) }) as _;
            self.job = Some(self.context.spawn(round));
        }
    }

    fn backlog(&self) -> usize {
        self.rows.backlog()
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
        let mut rows = Spool::of(Stream::chain([stream], layout.clone()), &context).await?;
        if let Some(seen) = &mut seen {
            let (all, isa) = (std::mem::take(&mut rows), context.isa);
            // Each chunk goes as soon as its new rows have been kept.
            for chunk in all.split(|_, _| false) {
                for batch in chunk.read(isa) {
                    let new = seen.new_rows(isa.into(), &batch?)?;
                    rows.push(isa.into(), &new, layout.fields(), &context)?;
                }
                context.tick().await;
            }
        }
        Ok(Self { step, fields, seen, rows })
    }
}
