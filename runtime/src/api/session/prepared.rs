//! Statements that are bound and planned once, and run many times.

use std::sync::Arc;

use arrow_schema::DataType;
use crossbeam_utils::sync::ShardedLock;
use sigla_planner::sql::{self, Bound};
use sigla_planner::{Scalar, Statement};

use super::plans::PlanCache;
use super::point::PointQuery;
use super::point_insert::PointInsert;
use super::result::QueryResult;
use super::run::Run;
use super::settings::Settings;
use crate::api::scope::{Dependencies, Scope};
use crate::operators::Graph;
use crate::vector::Row;
use crate::vector::Vector;
use crate::{Database, Error, Input, Result, ResultStream};

/// A statement with `?` or `$1` in the place of some literals. Threads may share one.
///
/// It keeps the settings that its session had, and sees every later write. It is planned again
/// when one of its tables is replaced, grows or shrinks severalfold, or gains or loses a dictionary.
/// Each run opens its files again, and follows any change to their columns or to its views.
///
/// ```
/// use sigla::{Database, Row, ValueRef};
///
/// let mut session = Database::new()?.session();
/// session.execute("CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR)")?;
/// session.prepare("INSERT INTO users VALUES (?, ?)")?.execute(&[7.into(), "Ada".into()])?;
///
/// let (name, mut row) = (session.prepare("SELECT name FROM users WHERE id = ?")?, Row::new());
/// assert!(name.query_row(&[7.into()], &mut row)?);
/// assert_eq!(row.get(0), Some(ValueRef::String("Ada")));
/// # Ok::<(), sigla::Error>(())
/// ```
#[derive(Debug)]
pub struct Prepared {
    database: Database,
    settings: Settings,
    text: String,
    compiled: ShardedLock<Arc<Compiled>>,
    /// That of the first compilation. It knows when it is out of date, and so needs no lock.
    first_point: Option<Arc<PointQuery>>,
}

/// What stays good until one of the statement's names stands for something else.
#[derive(Debug)]
struct Compiled {
    bound: Bound,
    dependencies: Dependencies,
    plans: PlanCache,
    point: Option<Arc<PointQuery>>,
    insert: Option<PointInsert>,
}

impl Compiled {
    fn new(text: &str, scope: &Scope, settings: &Settings) -> Result<Arc<Self>> {
        let (bound, plans, snapshot) =
            (scope.planned(sql::bind(text, scope))?, PlanCache::default(), &scope.snapshot);
        let (mut point, mut insert) = (None, None);
        match &bound.statement {
            Statement::Query(query) if bound.parameters.iter().all(Option::is_some) => {
                let plan =
                    scope.planned(sigla_planner::plan(query.clone(), scope, &settings.options))?;
                point = PointQuery::of(&plan, &bound.parameters, snapshot).map(Arc::new);
                plans.graph(snapshot, || Ok(Graph::new(plan, settings.controls.profiling)))?;
            }
            Statement::Insert { table, source, on_conflict } => {
                insert = PointInsert::of(table, source, on_conflict, scope, &settings.options);
            }
            Statement::Set { .. } => return Err(Error::PreparedSet),
            _ => {}
        }
        // They know only of their tables.
        if !scope.has_only_tables() {
            (point, insert) = (None, None);
        }
        Ok(Arc::new(Self { bound, dependencies: scope.dependencies(), plans, point, insert }))
    }

    /// The values in their parameters' types, unless one would change on the way.
    fn exact(&self, values: &[Scalar]) -> Option<Vec<Scalar>> {
        let types = &self.bound.parameters;
        values.iter().zip(types).map(|(value, wanted)| value.cast_exact(wanted.as_ref()?)).collect()
    }
}

impl Prepared {
    pub(super) fn new(
        database: Database,
        settings: Settings,
        text: &str,
        inputs: &[Input],
    ) -> Result<Self> {
        let compiled = Compiled::new(text, &*settings.scope(&database, inputs)?, &settings)?;
        let (first_point, compiled) = (compiled.point.clone(), ShardedLock::new(compiled));
        Ok(Self { database, settings, text: text.to_owned(), compiled, first_point })
    }

    /// How many values the statement takes.
    pub fn parameter_count(&self) -> usize {
        self.compiled().bound.parameters.len()
    }

    /// Each parameter's type, or none where the statement gives it no one type.
    pub fn parameter_types(&self) -> Vec<Option<DataType>> {
        self.compiled().bound.parameters.clone()
    }

    /// Whether the statement is a query, and so can be [streamed](Self::stream).
    pub fn is_query(&self) -> bool {
        matches!(self.compiled().bound.statement, Statement::Query(_))
    }

    /// Runs the statement with a value for each parameter.
    ///
    /// A value is never rounded or wrapped to fit: if its parameter's type does not hold it, the
    /// statement means what it would with that value written as a literal, and is planned afresh.
    pub fn execute(&self, values: &[Scalar]) -> Result<QueryResult> {
        let compiled = self.compiled();
        if let Some(result) = self.without_executor(&compiled, values)? {
            return Ok(result);
        }
        self.run(compiled, values, self.settings.scope(&self.database, &[])?, |run, statement| {
            run.statement(statement)
        })
    }

    fn without_executor(
        &self,
        compiled: &Compiled,
        values: &[Scalar],
    ) -> Result<Option<QueryResult>> {
        let controls = &self.settings.controls;
        if let Some(point) = compiled.point.as_ref().filter(|_| !controls.profiling) {
            let control = &controls.start();
            return control.check().and_then(|()| point.result(values, control));
        }
        if let Some(insert) = &compiled.insert
            && values.len() == compiled.bound.parameters.len()
            && let Some(parameters) = compiled.exact(values)
        {
            return insert.run(&self.database, &parameters, &controls.start());
        }
        Ok(None)
    }

    /// Starts a query whose rows are computed as they are read. The inputs have the names and columns of
    /// those that it was [prepared with](crate::Session::prepare_with_inputs).
    pub fn stream(&self, values: &[Scalar], inputs: Vec<Input>) -> Result<ResultStream> {
        self.run(
            self.compiled(),
            values,
            self.settings.scope(&self.database, &inputs)?,
            |run, statement| match statement {
                Statement::Query(query) => {
                    Ok(run.stream(run.planned(query, &self.settings.options)?, inputs))
                }
                _ => Err(super::text::only_queries()),
            },
        )
    }

    fn run<T>(
        &self,
        mut compiled: Arc<Compiled>,
        values: &[Scalar],
        scope: Arc<Scope>,
        work: impl FnOnce(Run<'_>, &Statement) -> Result<T>,
    ) -> Result<T> {
        let (database, settings, scope) = (&self.database, &self.settings, &scope);
        let wanted = compiled.bound.parameters.len();
        if wanted != values.len() {
            return Err(wrong_count(wanted, values.len()));
        }
        if !scope.has(&compiled.dependencies) {
            compiled = Compiled::new(&self.text, scope, settings)?;
            *self.compiled.write().expect("no writer panics") = compiled.clone();
        }
        let run = Run::new(database, settings, scope, &compiled.plans);
        match &compiled.exact(values) {
            Some(parameters) => work(Run { parameters, ..run }, &compiled.bound.statement),
            None => work(
                Run { plans: &PlanCache::default(), ..run },
                &scope.planned(sql::bind_with_values(&self.text, &**scope, values))?,
            ),
        }
    }

    /// Like [`execute`](Self::execute), but puts the first row in `row`, and says whether there
    /// is one.
    ///
    /// A query that only selects columns of the row with one primary key allocates nothing, and
    /// costs little more than a [`Lookup`](crate::Lookup).
    pub fn query_row(&self, values: &[Scalar], row: &mut Row) -> Result<bool> {
        if let Some(point) = &self.first_point
            && let Some(found) = point.run(values, row)?
        {
            return self.settings.controls.check_cancellation().map(|()| found);
        }
        self.first_row(values, row)
    }

    #[inline(never)]
    fn first_row(&self, values: &[Scalar], row: &mut Row) -> Result<bool> {
        if let Some(point) = &self.compiled.read().expect("no writer panics").point
            && let Some(found) = point.run(values, row)?
        {
            return self.settings.controls.check_cancellation().map(|()| found);
        }
        row.clear();
        let batches = self.execute(values)?.batches;
        let Some(batch) = batches.iter().find(|batch| batch.num_rows() > 0) else {
            return Ok(false);
        };
        let isa = self.database.config.isa;
        for array in batch.columns() {
            let value = Vector::Plain(array.slice(0, 1)).to_plain(isa.into())?;
            row.push(isa, &Vector::Plain(value), 0)?;
        }
        Ok(true)
    }

    fn compiled(&self) -> Arc<Compiled> {
        self.compiled.read().expect("no writer panics").clone()
    }
}

pub(super) fn wrong_count(wanted: usize, given: usize) -> Error {
    let plural = if wanted == 1 { "" } else { "s" };
    Error::bind(format!("the statement takes {wanted} parameter{plural}, but was given {given}"))
}
