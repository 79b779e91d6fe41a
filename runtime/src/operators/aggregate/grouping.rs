//! What one grouping computes, and how each kind of batch goes into its accumulators.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::aggregate::Strategy;
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::Aggregate;

use super::shape::Shapes;
use crate::aggregates::{self, Factory};
use crate::exec::{Context, Field, Kernel, Layout};
use crate::operators::Tables;
use crate::{Error, Result};

const STRATEGIES: [(Strategy, Kernel); 3] = [
    (Strategy::Registers, Kernel::Registers),
    (Strategy::Replicated, Kernel::ReplicatedArray),
    (Strategy::Dense, Kernel::DenseArray),
];

/// The work of one accumulator, with its columns as positions in the input.
#[derive(PartialEq)]
pub(super) struct Call {
    family: AggregateFunction,
    arguments: Vec<usize>,
    filter: Option<usize>,
    pub distinct: bool,
    /// The original arguments' types, if its one argument is states.
    merged_types: Option<Vec<DataType>>,
}

impl Call {
    pub fn new(aggregate: &Aggregate, layout: &Layout) -> Result<Self> {
        Ok(Self {
            family: aggregates::family(&aggregate.function),
            arguments: aggregate.arguments.iter().map(|id| layout.position(*id)).try_collect()?,
            filter: aggregate.filter.map(|id| layout.position(id)).transpose()?,
            distinct: aggregate.distinct && !aggregate.function.picks_a_value(),
            merged_types: aggregate.phase.merged_types().map(<[_]>::to_vec),
        })
    }

    fn inputs(&self) -> Vec<usize> {
        self.arguments.iter().copied().chain(self.filter).unique().collect()
    }
}

/// A kind of batch that a grouping takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Intake {
    /// The operator's input.
    Rows,
    /// The groups of its own keys and some distinct arguments.
    Pairs(usize),
    /// Its own keys, and then the payload of [`Rows`](Self::Rows) or of these pairs.
    Replayed(Option<usize>),
    /// Its own keys, and then every part of every accumulator's state.
    States,
}

/// How the columns beside the keys of one kind of batch, its payload, reach the accumulators.
#[derive(Default)]
pub(super) struct Route {
    pub fields: Vec<Field>,
    /// Where the payload lies in the batches that it first comes in.
    positions: Vec<usize>,
    pub feeds: Vec<Feed>,
}

/// Accumulators that see the same rows, and so share a count of them.
pub(super) struct Feed {
    pub counter: usize,
    /// This and the arguments are positions in the payload.
    pub filter: Option<usize>,
    pub calls: Vec<(usize, Action, Vec<usize>)>,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Update,
    Merge,
    /// The one column is a struct of the state's parts.
    MergeStruct,
}

/// One accumulator of every table.
pub(super) struct Slot {
    pub factory: Factory,
    pub family: AggregateFunction,
    pub counter: usize,
}

pub(super) struct Grouping {
    pub context: Context,
    pub keys: Layout,
    /// Where the keys lie in the operator's input.
    key_positions: Vec<usize>,
    pub slots: Vec<Slot>,
    pub counters: usize,
    /// For the input's rows, and then for each kind of pairs.
    routes: Vec<Route>,
    states: Route,
    pub shapes: Shapes,
    pub forced: Option<Strategy>,
}

/// The groupings that find distinct arguments, and the intake of the main one that their groups go to.
type Distincts = Vec<(Arc<Grouping>, Intake)>;

impl Grouping {
    pub fn of_calls(
        input: &Layout,
        keys: Vec<usize>,
        calls: &[Call],
        tables: &dyn Tables,
        context: &Context,
    ) -> Result<(Arc<Self>, Distincts)> {
        let mut main = Self::new(input, keys, context);
        let mut distincts: Vec<Vec<usize>> = Vec::new();
        for call in calls {
            let mut columns = &main.key_positions[..0];
            let route = if call.distinct {
                let own = [&main.key_positions[..], &call.inputs()].concat();
                let known = distincts.iter().position(|other| *other == own).unwrap_or_else(|| {
                    distincts.push(own);
                    main.routes.push(Route::default());
                    distincts.len() - 1
                });
                columns = &distincts[known];
                known + 1
            } else {
                0
            };
            let route = &mut main.routes[route];
            let mut place = |position: usize| {
                let at = columns.iter().rposition(|own| *own == position).unwrap_or(position);
                let field = &input.fields()[position];
                route.place(at, if call.distinct { copied(field) } else { field.clone() })
            };
            let (arguments, filter) =
                (call.arguments.iter().map(|at| place(*at)).collect(), call.filter.map(place));
            let action =
                if call.merged_types.is_some() { Action::MergeStruct } else { Action::Update };
            let feed = route.feed(filter, &mut main.counters);
            feed.calls.push((main.slots.len(), action, arguments));
            let counter = feed.counter;
            main.add_slot(call, counter, input, tables)?;
        }
        // Unless the pairs bring every group, the rows must, whether or not some filter keeps them.
        let counts_all = |route: &Route| route.feeds.iter().any(|feed| feed.filter.is_none());
        if !main.routes[0].feeds.is_empty() || !main.routes.iter().any(counts_all) {
            main.routes[0].feed(None, &mut main.counters);
        }
        let pairs = distincts.into_iter().enumerate().map(|(index, columns)| {
            let mut pairs = Self::new(input, columns, context);
            pairs.routes[0].feed(None, &mut pairs.counters);
            (pairs.sealed(), Intake::Pairs(index))
        });
        Ok((main.sealed(), pairs.collect()))
    }

    fn new(input: &Layout, keys: Vec<usize>, context: &Context) -> Self {
        let forced = STRATEGIES.iter().find(|(_, kernel)| context.forces(*kernel));
        Self {
            context: context.clone(),
            keys: input.pick(&keys),
            key_positions: keys,
            slots: Vec::new(),
            counters: 0,
            routes: vec![Route::default()],
            states: Route::default(),
            shapes: Shapes::new(context),
            forced: forced.map(|(strategy, _)| *strategy),
        }
    }

    fn add_slot(
        &mut self,
        call: &Call,
        counter: usize,
        input: &Layout,
        tables: &dyn Tables,
    ) -> Result<()> {
        let arguments: Vec<Field> = match &call.merged_types {
            Some(types) => types.iter().map(Field::unnamed).collect(),
            None if call.distinct => {
                call.arguments.iter().map(|at| copied(&input.fields()[*at])).collect()
            }
            None => call.arguments.iter().map(|at| input.fields()[*at].clone()).collect(),
        };
        let types = arguments.iter().map(|field| field.data_type().clone()).collect_vec();
        let (family, first) = (call.family.clone(), self.states.fields.len());
        self.states
            .fields
            .extend(family.state_parts(&types).iter().map(|(_, part)| Field::unnamed(part)));
        if let ([argument], true) = (&arguments[..], family.picks_a_value()) {
            self.states.fields[first] = argument.clone().nullable();
        }
        self.states.feeds.resize_with(self.states.feeds.len().max(counter + 1), Feed::of_states);
        self.states.feeds[counter].calls.push((
            self.slots.len(),
            Action::Merge,
            (first..self.states.fields.len()).collect(),
        ));
        let factory = aggregates::factory(&family, arguments, |name| {
            let body = tables.aggregate_body(name)?;
            let own = AggregateFunction::Other(body.clone());
            match own.signature(&types).ok() == family.signature(&types).ok()
                && own.state(&types) == family.state(&types)
            {
                true => Ok(body),
                false => Err(Error::bind(format!(
                    "aggregate \"{name}\" is not as the plan describes it"
                ))),
            }
        })?;
        self.slots.push(Slot { factory, family, counter });
        Ok(())
    }

    fn sealed(mut self) -> Arc<Self> {
        self.states.feeds.resize_with(self.counters, Feed::of_states);
        self.states.feeds.iter_mut().enumerate().for_each(|(counter, feed)| feed.counter = counter);
        Arc::new(self)
    }

    pub fn takes_rows(&self) -> bool {
        !self.routes[0].feeds.is_empty()
    }

    pub fn route(&self, intake: Intake) -> &Route {
        match intake {
            Intake::Rows | Intake::Replayed(None) => &self.routes[0],
            Intake::Pairs(index) | Intake::Replayed(Some(index)) => &self.routes[index + 1],
            Intake::States => &self.states,
        }
    }

    /// The layout of its keys, and then the payload of this intake.
    pub fn replayed(&self, intake: Intake) -> Layout {
        Layout::new(
            self.keys.fields().iter().map(copied).chain(self.route(intake).fields.clone()),
            0,
        )
    }

    /// Where the keys and the payload lie in a batch of this kind.
    pub fn positions(
        &self,
        intake: Intake,
    ) -> (impl Iterator<Item = usize>, impl Iterator<Item = usize>) {
        let (keys, route) = (self.key_positions.len(), self.route(intake));
        let key = move |at: usize| if intake == Intake::Rows { self.key_positions[at] } else { at };
        let payload = move |at: usize| match intake {
            Intake::Rows | Intake::Pairs(_) => route.positions[at],
            Intake::Replayed(_) | Intake::States => keys + at,
        };
        ((0..keys).map(key), (0..route.fields.len()).map(payload))
    }

    /// About how much memory one group's accumulators take.
    pub fn group_bytes(&self) -> usize {
        let folding = self.slots.iter().filter(|slot| slot.family != AggregateFunction::Count);
        self.counters * size_of::<u32>() + folding.count() * size_of::<i64>()
    }

    /// The kernel that counts a long batch of this many groups.
    pub fn dense_kernel(&self, groups: usize) -> Kernel {
        let used = match Strategy::for_counting(self.context.isa, groups) {
            // So many groups leave no choice.
            Strategy::Dense => Strategy::Dense,
            usual => self.forced.unwrap_or(usual),
        };
        STRATEGIES
            .iter()
            .find(|(it, _)| *it == used)
            .map_or(Kernel::DenseArray, |(_, kernel)| *kernel)
    }
}

/// The same column once it has been through a table, which may have its own copy of the strings.
fn copied(field: &Field) -> Field {
    Field { is_resident: false, ..field.clone() }
}

impl Intake {
    /// The intake of the same rows when they come back from a run.
    pub fn replayed(self) -> Self {
        match self {
            Self::Rows => Self::Replayed(None),
            Self::Pairs(index) => Self::Replayed(Some(index)),
            other => other,
        }
    }
}

impl Route {
    /// Where the column at `position` is in the payload, to which it is added if need be.
    fn place(&mut self, position: usize, field: Field) -> usize {
        self.positions.iter().position(|own| *own == position).unwrap_or_else(|| {
            self.positions.push(position);
            self.fields.push(field);
            self.fields.len() - 1
        })
    }

    fn feed(&mut self, filter: Option<usize>, counters: &mut usize) -> &mut Feed {
        let known = self.feeds.iter().position(|feed| feed.filter == filter).unwrap_or_else(|| {
            self.feeds.push(Feed { counter: *counters, filter, calls: Vec::new() });
            *counters += 1;
            self.feeds.len() - 1
        });
        &mut self.feeds[known]
    }
}

impl Feed {
    fn of_states() -> Self {
        Self { counter: 0, filter: None, calls: Vec::new() }
    }
}
