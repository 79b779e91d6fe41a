//! Running a stream's pipelines as tasks that can pause after any step.
//!
//! A task never waits. When its sink is full or its wave is used up it returns, and the thread that
//! drives the query decides what happens next. So a query cannot deadlock a pool that it shares.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::Context;
use super::meter::Meter;
use super::pipeline::{Metered, Origin, Pipeline, Reader, Sink, Source, Stream, Worker};
use crate::Result;

/// Pushes every row into `sink`, and gives the state of each thread that took part.
pub(super) fn drain<S: Sink>(
    stream: Stream,
    sink: &S,
    context: Context<'_>,
) -> Result<Vec<S::Local>> {
    let (mut driver, mut locals) = (Driver::new(stream), Vec::new());
    while driver.round(sink, &mut locals, context)? {}
    Ok(locals)
}

pub(super) struct Driver {
    /// The first is running.
    pipelines: VecDeque<Pipeline>,
    wave: Option<Wave>,
    finished_waves: usize,
    /// The running pipeline's. They outlast a wave, so that workers keep what they have learnt.
    tasks: Vec<Task>,
}

struct Wave {
    source: Arc<dyn Source>,
    number: usize,
    morsels: usize,
    rows: usize,
    claimed: AtomicUsize,
    failed: AtomicBool,
}

impl Driver {
    pub fn new(stream: Stream) -> Self {
        Self {
            pipelines: stream.pipelines.into(),
            wave: None,
            finished_waves: 0,
            tasks: Vec::new(),
        }
    }

    /// Runs the tasks until all have paused, and says whether there may be more to do. Each task
    /// keeps to one of `locals`.
    pub fn round<S: Sink>(
        &mut self,
        sink: &S,
        locals: &mut Vec<S::Local>,
        context: Context<'_>,
    ) -> Result<bool> {
        context.leash.check()?;
        let Some(pipeline) = self.pipelines.front_mut() else { return Ok(false) };
        let wave = match &mut self.wave {
            Some(wave) => &*wave,
            None => {
                match pipeline.feed.0.next_wave(Context { meter: &pipeline.feed.1, ..context })? {
                    Some(source) => self.wave.insert(Wave::new(source, self.finished_waves)),
                    None => {
                        self.tasks.clear();
                        self.pipelines.pop_front();
                        return Ok(true);
                    }
                }
            }
        };
        let tasks = context.threads.for_rows(wave.rows).count().min(wave.morsels);
        while self.tasks.len() < tasks {
            self.tasks.push(Task::new(pipeline));
        }
        while locals.len() < tasks {
            locals.push(sink.local()?);
        }
        context.threads.map(self.tasks.iter_mut().zip(locals).take(tasks), |(task, local)| {
            let mut step = || task.step(wave, sink, local, context);
            while step().inspect_err(|_| wave.failed.store(true, Relaxed))? == Step::Progress {}
            Ok(())
        })?;
        let morsels = wave.morsels;
        if self.frontier().1 >= morsels {
            self.tasks.iter_mut().for_each(|task| task.reader = None);
            (self.wave, self.finished_waves) = (None, self.finished_waves + 1);
        }
        Ok(true)
    }

    /// The first morsel that may still give rows.
    pub fn frontier(&self) -> Origin {
        let unclaimed = self.wave.as_ref().map_or(0, |wave| wave.claimed.load(Relaxed));
        (
            self.finished_waves,
            self.tasks.iter().filter_map(|task| task.morsel).fold(unclaimed, usize::min),
        )
    }
}

impl Wave {
    fn new(source: Arc<dyn Source>, number: usize) -> Self {
        let sizes = source.morsels();
        let (claimed, failed) = Default::default();
        Self { source, number, morsels: sizes.len(), rows: sizes.iter().sum(), claimed, failed }
    }
}

#[derive(PartialEq)]
enum Step {
    Progress,
    Paused,
}

/// One thread's share of a pipeline. It can go on later on any thread.
struct Task {
    source_meter: Meter,
    reader: Option<Box<dyn Reader>>,
    workers: Vec<Metered<Box<dyn Worker>>>,
    morsel: Option<usize>,
    /// How many workers, from the first, may have more output for their last input.
    busy: usize,
}

impl Task {
    fn new(pipeline: &Pipeline) -> Self {
        let workers = pipeline
            .operators
            .iter()
            .map(|(operator, meter)| (operator.clone().worker(), meter.clone()));
        Self {
            source_meter: pipeline.feed.1.clone(),
            reader: None,
            workers: workers.collect(),
            morsel: None,
            busy: 0,
        }
    }

    /// Claims a morsel, or moves one batch as far as it goes.
    fn step<S: Sink>(
        &mut self,
        wave: &Wave,
        sink: &S,
        local: &mut S::Local,
        context: Context<'_>,
    ) -> Result<Step> {
        context.leash.check()?;
        if wave.failed.load(Relaxed) || !sink.wants_batch(local) {
            return Ok(Step::Paused);
        }
        let reader = self.reader.get_or_insert_with(|| wave.source.clone().reader());
        let Some(morsel) = self.morsel else {
            let claimed = sink.wants_morsel().then(|| wave.claimed.fetch_add(1, Relaxed));
            self.morsel = claimed.filter(|morsel| *morsel < wave.morsels);
            let Some(morsel) = self.morsel else { return Ok(Step::Paused) };
            self.source_meter.time(|| reader.open(morsel))?;
            return Ok(Step::Progress);
        };
        let mut next = match self.workers[..self.busy].last_mut() {
            Some((worker, meter)) => meter.time(|| worker.resume())?,
            None => self.source_meter.time(|| reader.next())?,
        };
        while let Some(batch) = next {
            if batch.rows == 0 {
                return Ok(Step::Progress);
            }
            let Some((worker, meter)) = self.workers.get_mut(self.busy) else {
                context.meter.time(|| sink.consume(local, (wave.number, morsel), batch))?;
                return Ok(Step::Progress);
            };
            next = meter.time(|| worker.push(batch))?;
            self.busy += 1;
        }
        match self.busy.checked_sub(1) {
            Some(busy) => self.busy = busy,
            None => self.morsel = None,
        }
        Ok(Step::Progress)
    }
}
