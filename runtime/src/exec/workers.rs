//! One job's instances of a pipeline's operators, and how a batch moves through them.

use std::task::{self, Poll, ready};

use sigla_kernels::Scratch;

use super::context::Context;
use super::meter::Meter;
use super::pipeline::{Flow, Morsel, Pipeline, Source, Stream, Worker, WorkerFactory};
use crate::Result;
use crate::vector::Batch;

pub(super) struct Workers {
    source_meter: Meter,
    /// Whether the morsel may have more rows.
    flow: Flow,
    list: Vec<Instance>,
}

struct Instance {
    worker: Box<dyn Worker>,
    meter: Meter,
    input: Batch,
    /// Whether it has more output for that.
    flow: Flow,
}

impl Workers {
    pub fn new(source_meter: &Meter, operators: &[(WorkerFactory, Meter)]) -> Self {
        let list = operators.iter().map(|(make, meter)| Instance {
            worker: make(),
            meter: meter.clone(),
            input: Batch::default(),
            flow: Flow::Done,
        });
        Self { source_meter: source_meter.clone(), flow: Flow::Done, list: list.collect() }
    }

    /// Moves one batch of the morsel as far as it goes, which may be into the empty `output`. Says
    /// whether there may be more.
    pub fn poll_next(
        &mut self,
        morsel: &mut dyn Morsel,
        cx: &mut task::Context<'_>,
        job: &Context,
        scratch: Scratch<'_>,
        output: &mut Batch,
    ) -> Poll<Result<Flow>> {
        let first = match self.last_busy() {
            Some(busy) => busy,
            None => {
                let out = self.list.first_mut().map_or(&mut *output, |it| &mut it.input);
                out.clear();
                let read = || morsel.poll_next(cx, job, scratch, out);
                self.flow = ready!(self.source_meter.time(read))?;
                0
            }
        };
        let mut workers = &mut self.list[first..];
        while let Some((Instance { worker, meter, input, flow }, later)) = workers.split_first_mut()
            && input.rows > 0
        {
            let out = later.first_mut().map_or(&mut *output, |next| &mut next.input);
            out.clear();
            *flow = meter.time(|| match flow {
                Flow::More => worker.resume(input, out, scratch),
                Flow::Done => worker.push(input, out, scratch),
            })?;
            if *flow == Flow::Done {
                // Its buffers go back to the arena while they are still in the cache.
                input.clear();
            }
            workers = later;
        }
        Poll::Ready(Ok(Flow::more_if(self.flow == Flow::More || self.last_busy().is_some())))
    }

    fn last_busy(&self) -> Option<usize> {
        self.list.iter().rposition(|it| it.flow == Flow::More)
    }
}

/// A whole stream as one morsel of another, so that one job reads all of it in order. That is how an
/// operator runs itself again on one of its partitions. Its time counts as the outer source's.
pub(crate) struct Nested {
    pipelines: std::vec::IntoIter<Pipeline>,
    running: Option<(Box<dyn Source>, Workers)>,
    morsel: Option<Box<dyn Morsel>>,
}

impl From<Stream> for Nested {
    fn from(stream: Stream) -> Self {
        Self { pipelines: stream.pipelines.into_iter(), running: None, morsel: None }
    }
}

impl Morsel for Nested {
    fn poll_next(
        &mut self,
        cx: &mut task::Context<'_>,
        job: &Context,
        scratch: Scratch<'_>,
        out: &mut Batch,
    ) -> Poll<Result<Flow>> {
        loop {
            match (&mut self.running, &mut self.morsel) {
                (Some((_, workers)), Some(morsel)) => {
                    let flow = ready!(workers.poll_next(&mut **morsel, cx, job, scratch, out))?;
                    self.morsel.take_if(|_| flow == Flow::Done);
                    return Poll::Ready(Ok(Flow::More));
                }
                (Some((source, _)), None) => {
                    self.morsel = ready!(source.poll_next(cx))?;
                    self.running.take_if(|_| self.morsel.is_none());
                }
                (None, _) => {
                    let Some(Pipeline { source, mut operators, .. }) = self.pipelines.next() else {
                        return Poll::Ready(Ok(Flow::Done));
                    };
                    operators.iter_mut().for_each(|(_, meter)| *meter = Meter::default());
                    self.running = Some((source, Workers::new(&Meter::default(), &operators)));
                }
            }
        }
    }
}
