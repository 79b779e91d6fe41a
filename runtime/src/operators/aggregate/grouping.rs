//! What one grouping computes, and how each kind of batch goes into its accumulators.
//!
//! Batches come in several [kinds](InputKind): the input's rows, the distinct arguments that
//! another grouping has found, rows that were set aside, and partial states. For each kind, a
//! [`PayloadMap`] says which column goes to which accumulator, and whether it updates or merges. So
//! one table takes all of them, and `DISTINCT`, spilling and merging need no code of their own.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::aggregate::Strategy;
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::Aggregate;

use super::shape::Shapes;
use crate::Result;
use crate::aggregates::{self, Factory};
use crate::exec::{Context, Field, Kernel, Layout};
use crate::operators::Tables;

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
pub(super) enum InputKind {
    /// The operator's input.
    Rows,
    /// The groups of its own keys and some distinct arguments.
    Distinct(usize),
    /// Its own keys, and then the payload of [`Rows`](Self::Rows) or of these distinct arguments.
    Replayed(Option<usize>),
    /// Its own keys, and then every part of every accumulator's state.
    States,
}

/// How the columns beside the keys of one kind of batch, its payload, reach the accumulators.
#[derive(Default)]
pub(super) struct PayloadMap {
    pub fields: Vec<Field>,
    /// Where the payload lies in the batches that it first comes in.
    positions: Vec<usize>,
    pub by_filter: Vec<FilterGroup>,
}

/// Accumulators that see the same rows, and so share a count of them.
pub(super) struct FilterGroup {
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
pub(super) struct AccumulatorSpec {
    pub factory: Factory,
    pub family: AggregateFunction,
    pub counter: usize,
}

pub(super) struct Grouping {
    pub context: Context,
    pub keys: Layout,
    /// Where the keys lie in the operator's input.
    key_positions: Vec<usize>,
    pub accumulators: Vec<AccumulatorSpec>,
    pub counters: usize,
    /// For the input's rows, and then for each list of distinct arguments.
    payloads: Vec<PayloadMap>,
    states: PayloadMap,
    pub shapes: Shapes,
    pub forced: Option<Strategy>,
}

/// The groupings that find distinct arguments, and the kind of input that their groups are to the main one.
type Distincts = Vec<(Arc<Grouping>, InputKind)>;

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
            let index = if call.distinct {
                let own = [&main.key_positions[..], &call.inputs()].concat();
                let known = distincts.iter().position(|other| *other == own).unwrap_or_else(|| {
                    distincts.push(own);
                    main.payloads.push(PayloadMap::default());
                    distincts.len() - 1
                });
                columns = &distincts[known];
                known + 1
            } else {
                0
            };
            let map = &mut main.payloads[index];
            let mut place = |position: usize| {
                let at = columns.iter().rposition(|own| *own == position).unwrap_or(position);
                let field = &input.fields()[position];
                map.place(at, if call.distinct { copied(field) } else { field.clone() })
            };
            let (arguments, filter) =
                (call.arguments.iter().map(|at| place(*at)).collect(), call.filter.map(place));
            let action =
                if call.merged_types.is_some() { Action::MergeStruct } else { Action::Update };
            let filtered = map.filter_group(filter, &mut main.counters);
            filtered.calls.push((main.accumulators.len(), action, arguments));
            let counter = filtered.counter;
            main.add_accumulator(call, counter, input, tables)?;
        }
        // Unless the distinct arguments bring every group, the rows must, whatever their filters keep.
        let counts_all = |map: &PayloadMap| map.by_filter.iter().any(|it| it.filter.is_none());
        if !main.payloads[0].by_filter.is_empty() || !main.payloads.iter().any(counts_all) {
            main.payloads[0].filter_group(None, &mut main.counters);
        }
        let distinct = distincts.into_iter().enumerate().map(|(index, columns)| {
            let mut distinct = Self::new(input, columns, context);
            distinct.payloads[0].filter_group(None, &mut distinct.counters);
            (distinct.sealed(), InputKind::Distinct(index))
        });
        Ok((main.sealed(), distinct.collect()))
    }

    fn new(input: &Layout, keys: Vec<usize>, context: &Context) -> Self {
        let forced = STRATEGIES.iter().find(|(_, kernel)| context.forces(*kernel));
        Self {
            context: context.clone(),
            keys: input.pick(&keys),
            key_positions: keys,
            accumulators: Vec::new(),
            counters: 0,
            payloads: vec![PayloadMap::default()],
            states: PayloadMap::default(),
            shapes: Shapes::new(context),
            forced: forced.map(|(strategy, _)| *strategy),
        }
    }

    fn add_accumulator(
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
        self.states
            .by_filter
            .resize_with(self.states.by_filter.len().max(counter + 1), FilterGroup::of_states);
        self.states.by_filter[counter].calls.push((
            self.accumulators.len(),
            Action::Merge,
            (first..self.states.fields.len()).collect(),
        ));
        let factory = aggregates::factory(&family, arguments, |name| tables.aggregate_body(name))?;
        self.accumulators.push(AccumulatorSpec { factory, family, counter });
        Ok(())
    }

    fn sealed(mut self) -> Arc<Self> {
        self.states.by_filter.resize_with(self.counters, FilterGroup::of_states);
        self.states.by_filter.iter_mut().enumerate().for_each(|(counter, it)| it.counter = counter);
        Arc::new(self)
    }

    pub fn takes_rows(&self) -> bool {
        !self.payloads[0].by_filter.is_empty()
    }

    pub fn payload_map(&self, kind: InputKind) -> &PayloadMap {
        match kind {
            InputKind::Rows | InputKind::Replayed(None) => &self.payloads[0],
            InputKind::Distinct(index) | InputKind::Replayed(Some(index)) => {
                &self.payloads[index + 1]
            }
            InputKind::States => &self.states,
        }
    }

    /// The layout of its keys, and then the payload of this kind.
    pub fn replayed(&self, kind: InputKind) -> Layout {
        Layout::new(
            self.keys.fields().iter().map(copied).chain(self.payload_map(kind).fields.clone()),
            0,
        )
    }

    /// Where the keys and the payload lie in a batch of this kind.
    pub fn positions(
        &self,
        kind: InputKind,
    ) -> (impl Iterator<Item = usize>, impl Iterator<Item = usize>) {
        let (keys, map) = (self.key_positions.len(), self.payload_map(kind));
        let key =
            move |at: usize| if kind == InputKind::Rows { self.key_positions[at] } else { at };
        let payload = move |at: usize| match kind {
            InputKind::Rows | InputKind::Distinct(_) => map.positions[at],
            InputKind::Replayed(_) | InputKind::States => keys + at,
        };
        ((0..keys).map(key), (0..map.fields.len()).map(payload))
    }

    /// About how much memory one group's accumulators take.
    pub fn group_bytes(&self) -> usize {
        let folding =
            self.accumulators.iter().filter(|spec| spec.family != AggregateFunction::Count);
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

impl InputKind {
    /// The kind of the same rows when they come back from a run.
    pub fn replayed(self) -> Self {
        match self {
            Self::Rows => Self::Replayed(None),
            Self::Distinct(index) => Self::Replayed(Some(index)),
            other => other,
        }
    }
}

impl PayloadMap {
    /// Where the column at `position` is in the payload, to which it is added if need be.
    fn place(&mut self, position: usize, field: Field) -> usize {
        self.positions.iter().position(|own| *own == position).unwrap_or_else(|| {
            self.positions.push(position);
            self.fields.push(field);
            self.fields.len() - 1
        })
    }

    fn filter_group(&mut self, filter: Option<usize>, counters: &mut usize) -> &mut FilterGroup {
        let known = self.by_filter.iter().position(|it| it.filter == filter).unwrap_or_else(|| {
            self.by_filter.push(FilterGroup { counter: *counters, filter, calls: Vec::new() });
            *counters += 1;
            self.by_filter.len() - 1
        });
        &mut self.by_filter[known]
    }
}

impl FilterGroup {
    fn of_states() -> Self {
        Self { counter: 0, filter: None, calls: Vec::new() }
    }
}
