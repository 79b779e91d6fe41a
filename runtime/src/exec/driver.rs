//! The loop that moves a pipeline's batches from its source to its sink.
//!
//! This is morsel-driven parallelism. Each job claims a morsel from the source under a short lock,
//! pushes its batches through its own workers into its own part of the sink, and claims the next.
//! The first job starts more only when the source has a backlog, so a small input never leaves its
//! thread.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use async_lock::MutexGuard;
use parking_lot::Mutex;
use sigla_kernels::Arena;

use super::context::Context;
use super::fork::reclaim;
use super::meter::{Meter, ParallelTimes};
use super::pipeline::{Flow, Morsel, Pipeline, Sink, Source, Stream, WorkerFactory};
use super::scheduler::Job;
use super::workers::Workers;
use crate::Result;
use crate::vector::Batch;

/// Most sources give a morsel at once, and then waiting for one's turn is faster than sleeping.
const SPINS: usize = 200;

/// Pushes every row into `sink`. `locals` has the state of each job that has taken part, and any
/// that it has already are used first.
pub(crate) async fn drain<S: Sink>(
    stream: Stream,
    sink: &Arc<S>,
    locals: &mut Vec<S::Local>,
    context: &Context,
) -> Result<()> {
    let mut morsels = 0;
    for Pipeline { source, source_meter, operators } in stream.pipelines {
        let run = Arc::new(Run {
            claims: async_lock::Mutex::new(Claims { source: Some(source), morsels }),
            source_meter,
            operators,
            sink: sink.clone(),
            idle_locals: Mutex::new(std::mem::take(locals)),
            step: ParallelTimes::new(context.stage.as_deref()),
        });
        // The first job starts the others, once it sees that there is enough for them to do.
        let mut others = Vec::new();
        let mut widen = |backlog| {
            if others.is_empty() {
                others = run.fork(context.jobs_for(backlog) - 1, context);
            }
        };
        run.work(context, &mut widen).await?;
        for other in others {
            other.await;
        }
        let run = reclaim(run)?;
        (morsels, *locals) = (run.claims.into_inner().morsels, run.idle_locals.into_inner());
    }
    Ok(())
}

/// What the jobs of one pipeline share.
struct Run<S: Sink> {
    claims: async_lock::Mutex<Claims>,
    source_meter: Meter,
    operators: Vec<(WorkerFactory, Meter)>,
    sink: Arc<S>,
    idle_locals: Mutex<Vec<S::Local>>,
    step: ParallelTimes,
}

struct Claims {
    /// Gone once it has ended or failed.
    source: Option<Box<dyn Source>>,
    /// How many the stream has given.
    morsels: usize,
}

/// A morsel's number, the morsel, and the source's backlog after it.
type Claim = (usize, Result<Box<dyn Morsel>>, usize);

/// What one job owns.
struct Driver<S: Sink> {
    workers: Workers,
    /// What goes to the sink.
    output: Batch,
    local: S::Local,
}

impl<S: Sink> Run<S> {
    fn fork(self: &Arc<Self>, count: usize, context: &Context) -> Vec<Job<()>> {
        context.fork(count, |context| {
            let run = self.clone();
            Box::pin(async move { run.work(&context, &mut |_| ()).await })
        })
    }

    async fn work(&self, context: &Context, widen: &mut (dyn FnMut(usize) + Send)) -> Result<()> {
        let (mut driver, mut arena, serial) = (None, Arena::default(), context.serial());
        while let Some((number, morsel, backlog)) = self.claim().await {
            widen(backlog);
            let read = async {
                let driver = match &mut driver {
                    Some(driver) => driver,
                    None => driver.insert(self.driver()?),
                };
                self.read(number, &mut *morsel?, driver, &mut arena, &serial).await
            };
            let error = self.step.timed(pin!(read)).await.err();
            let has_failed = error.is_some();
            self.sink.end_morsel(number, error)?;
            if has_failed {
                break;
            }
        }
        self.idle_locals.lock().extend(driver.map(|driver: Driver<S>| driver.local));
        Ok(())
    }

    async fn claim(&self) -> Option<Claim> {
        let mut claims = self.lock().await;
        let source = claims.source.as_mut().filter(|_| !self.sink.is_full())?;
        let morsel =
            poll_fn(|cx| self.source_meter.time(|| source.poll_next(cx))).await.transpose();
        let backlog = source.backlog();
        claims.source.take_if(|_| !matches!(morsel, Some(Ok(_))));
        claims.morsels += usize::from(morsel.is_some());
        morsel.map(|morsel| (claims.morsels - 1, morsel, backlog))
    }

    async fn lock(&self) -> MutexGuard<'_, Claims> {
        for _ in 0..SPINS {
            match self.claims.try_lock() {
                Some(claims) => return claims,
                None => std::hint::spin_loop(),
            }
        }
        self.claims.lock().await
    }

    fn driver(&self) -> Result<Driver<S>> {
        let idle = self.idle_locals.lock().pop();
        let workers = Workers::new(&self.source_meter, &self.operators);
        let local = idle.map_or_else(|| self.sink.local(), Ok)?;
        Ok(Driver { workers, output: Batch::default(), local })
    }

    async fn read(
        &self,
        number: usize,
        morsel: &mut dyn Morsel,
        driver: &mut Driver<S>,
        arena: &mut Arena,
        context: &Context,
    ) -> Result<()> {
        let (Driver { workers, output, local }, mut flow) = (driver, Flow::More);
        while flow == Flow::More && !self.sink.is_full() {
            self.sink.make_room(local, number, context).await?;
            flow = poll_fn(|cx| {
                let scratch = arena.scratch(context.isa);
                output.clear();
                let flow = ready!(workers.poll_next(morsel, cx, context, scratch, output))?;
                if output.rows > 0 {
                    context.meter.time(|| self.sink.consume(local, number, output, scratch))?;
                    output.clear();
                }
                Poll::Ready(Result::<_>::Ok(flow))
            })
            .await?;
            context.tick().await;
        }
        Ok(())
    }
}
