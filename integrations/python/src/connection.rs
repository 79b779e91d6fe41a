//! A session on a database, which any of Python's threads may use at once.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use sigla::arrow_schema::SchemaRef;
use sigla::script::StatementText;
use sigla::{
    ArrowTable, Cancellation, Database, LoadOptions, MemoryLimit, Outcome, QueryResult, Scalar,
    Session, Spill, TableOptions,
};

use crate::error::{Class, Error, Result, catching};
use crate::fork::ProcessLocal;
use crate::frame::Frame;
use crate::from_python;
use crate::lookup::Lookups;
use crate::rows::Rows;
use crate::watch::Watch;

/// The registered frames, by their names in lower case.
pub type Frames = Arc<HashMap<String, Arc<ArrowTable>>>;

/// What `sigla.Connection` holds.
#[pyclass(frozen, module = "sigla._native")]
pub struct Connection(ProcessLocal<Mutex<Option<Arc<Open>>>>);

/// No lock here is held for long, nor while a frame is freed, which may need the GIL.
struct Open {
    database: Database,
    frames: Arc<Mutex<Frames>>,
    /// Each statement runs on a copy, with a cancellation of its own.
    session: Mutex<Session>,
    running: Mutex<Vec<Weak<Cancellation>>>,
    /// For a call that began before `close`, but had no cancellation by then.
    is_closed: AtomicBool,
    lookups: Lookups,
    options: Arc<Options>,
}

/// The arguments of `sigla.connect`. Sizes are text, such as "2GB" or "1000".
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    threads: Option<usize>,
    memory_limit: Option<String>,
    table_memory_limit: Option<String>,
    spill_folder: Option<PathBuf>,
    spill_limit: Option<String>,
    file_access: bool,
    keep_dictionaries: bool,
    timeout: Option<f64>,
    progress: bool,
}

fn bytes(name: &str, size: &Option<String>) -> PyResult<Option<u64>> {
    let parse = |text: &String| {
        let message = || format!("{name} must be a size, such as '2GB' or '512MiB', not '{text}'");
        text.parse().map(|ByteSize(bytes)| bytes).map_err(|_| PyValueError::new_err(message()))
    };
    size.as_ref().map(parse).transpose()
}

fn limit(bytes: u64) -> Arc<MemoryLimit> {
    Arc::new(MemoryLimit::new(bytes.try_into().unwrap_or(usize::MAX)))
}

impl Options {
    fn database(&self) -> Result<Database> {
        let mut builder = Database::builder();
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(bytes) = bytes("table_memory_limit", &self.table_memory_limit)? {
            builder = builder.table_budget(limit(bytes));
        }
        Ok(builder.build()?)
    }

    fn session(&self, database: &Database) -> Result<Session> {
        let mut session = database.session();
        session.set_file_access(self.file_access);
        session.set("keep_dictionaries", self.keep_dictionaries)?;
        let budget = bytes("memory_limit", &self.memory_limit)?.map(|bytes| limit(bytes) as _);
        session.set_memory_budget(budget);
        let folder = self.spill_folder.clone().unwrap_or_else(std::env::temp_dir);
        let most = bytes("spill_limit", &self.spill_limit)?;
        session.set_spill((most != Some(0)).then(|| Spill::to_folder(folder, most)));
        let timeout = self.timeout.map(Duration::try_from_secs_f64).transpose();
        let refuse = |_| PyValueError::new_err("timeout must be a number of seconds, 0 or more");
        session.set_timeout(timeout.map_err(refuse)?.filter(|it| !it.is_zero()));
        Ok(session)
    }
}

impl Connection {
    fn on(
        database: Database,
        frames: Arc<Mutex<Frames>>,
        session: Session,
        options: Arc<Options>,
    ) -> Self {
        let (session, (running, is_closed, lookups)) = (session.into(), Default::default());
        let open = Open { database, frames, session, running, is_closed, lookups, options };
        Self(ProcessLocal::new(Mutex::new(Some(Arc::new(open)))))
    }

    fn open(&self) -> Result<Arc<Open>> {
        let open = self.0.get()?.lock().clone();
        open.ok_or_else(|| Error::new(Class::Interface, "the connection is closed"))
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn new(options: Options) -> Result<Self> {
        let database = options.database()?;
        let session = options.session(&database)?;
        Ok(Self::on(database, Arc::default(), session, Arc::new(options)))
    }

    /// Another connection to the same database, with a copy of the settings.
    fn cursor(&self) -> Result<Self> {
        let open = self.open()?;
        let session = open.session.lock().clone();
        Ok(Self::on(open.database.clone(), open.frames.clone(), session, open.options.clone()))
    }

    /// Runs a script, but only starts its last statement if that is a query. The parameters are that
    /// statement's, and `prefix` goes before it, in which case the others do not run.
    fn start(
        &self,
        py: Python<'_>,
        script: &str,
        parameters: Vec<Bound<'_, PyAny>>,
        keep_dictionaries: Option<bool>,
        prefix: Option<&str>,
    ) -> Result<Rows> {
        let (open, values) = (self.open()?, from_python::scalars(&parameters)?);
        let (cancellation, frames) = (open.cancellation(), open.frames.lock().clone());
        let work = || {
            let mut statements: Vec<_> = sigla::script::split(script).collect();
            let last = statements.pop();
            let last =
                last.ok_or_else(|| Error::new(Class::Programming, "there is no statement"))?;
            for statement in statements.iter().filter(|_| prefix.is_none()) {
                if let Outcome::Stream(mut rows) = open.run(statement, &[], None, &cancellation)? {
                    rows.try_for_each(|batch| batch.map(drop))?;
                }
            }
            match prefix {
                None => open.run(&last, &values, keep_dictionaries, &cancellation),
                Some(prefix) => {
                    let session = open.session(keep_dictionaries, &cancellation)?;
                    // So that an error has its place in the text that the caller wrote.
                    session.prepare(last.text).map_err(|it| Error::in_script(it, last.start))?;
                    Ok(session
                        .prepare(&format!("{prefix} {}", last.text))?
                        .execute(&values)?
                        .into())
                }
            }
        };
        let outcome = py.detach(|| open.watch().supervise(&cancellation, || 0, work))?;
        Ok(Rows::new(outcome, frames, cancellation, open.options.progress))
    }

    /// Runs one statement for each row of parameters, and says how many rows changed.
    fn execute_many(
        &self,
        py: Python<'_>,
        sql: &str,
        rows: Vec<Vec<Bound<'_, PyAny>>>,
    ) -> Result<usize> {
        let rows = rows.iter().map(|row| from_python::scalars(row)).collect::<Result<Vec<_>>>()?;
        let (open, changed) = (self.open()?, AtomicUsize::new(0));
        let cancellation = open.cancellation();
        let work = || {
            let prepared = open.session(None, &cancellation)?.prepare(sql)?;
            for row in &rows {
                changed.fetch_add(prepared.execute(row)?.rows_changed.unwrap_or(0), Relaxed);
            }
            Ok(changed.load(Relaxed))
        };
        py.detach(|| open.watch().supervise(&cancellation, || changed.load(Relaxed), work))
    }

    fn register(&self, py: Python<'_>, name: &str, frame: &Bound<'_, PyAny>) -> Result<()> {
        let open = self.open()?;
        let frame = open.frame(frame)?;
        let register = || {
            open.check_registrable(name, frame.schema())?;
            let table = Arc::new(ArrowTable::named(name, frame.schema(), frame.share()?)?);
            let mut frames = open.frames.lock();
            open.database.replace_source(name, table.clone())?;
            Ok(Arc::make_mut(&mut frames).insert(name.to_ascii_lowercase(), table))
        };
        py.detach(|| catching(register)).map(drop)
    }

    fn unregister(&self, name: &str) -> Result<()> {
        let open = self.open()?;
        let mut frames = open.frames.lock();
        open.database.drop_source(name)?;
        let removed = Arc::make_mut(&mut frames).remove(&name.to_ascii_lowercase());
        drop((frames, removed));
        Ok(())
    }

    fn load_frame(
        &self,
        py: Python<'_>,
        name: &str,
        frame: &Bound<'_, PyAny>,
        primary_key: Vec<String>,
        replace: bool,
    ) -> Result<()> {
        let open = self.open()?;
        let (frame, database) = (open.frame(frame)?, &open.database);
        let (schema, options) = (frame.schema(), table_options(primary_key, replace));
        let load = || frame.write_to(|rows| database.create_table(name, &schema, rows, &options));
        py.detach(|| catching(load))
    }

    fn load_path(
        &self,
        py: Python<'_>,
        name: &str,
        path: PathBuf,
        primary_key: Vec<String>,
        replace: bool,
    ) -> Result<()> {
        let open = self.open()?;
        if !open.options.file_access {
            return Err(sigla::Error::FilesForbidden.into());
        }
        let (cancellation, rows) = (open.cancellation(), Arc::new(AtomicUsize::new(0)));
        let reported = rows.clone();
        let options = LoadOptions::default()
            .table(table_options(primary_key, replace))
            .cancellation((*cancellation).clone())
            .on_progress(move |progress| reported.store(progress.rows, Relaxed));
        let load = || Ok(open.database.load(name, &path, &options)?);
        py.detach(|| open.watch().supervise(&cancellation, || rows.load(Relaxed), load))
    }

    fn append(
        &self,
        py: Python<'_>,
        table: &str,
        frame: &Bound<'_, PyAny>,
        replace: bool,
    ) -> Result<usize> {
        let open = self.open()?;
        let (frame, database) = (open.frame(frame)?, &open.database);
        let append = || {
            frame.append_to(&*database.table(table)?, |rows| match replace {
                true => database.upsert(table, rows),
                false => database.append(table, rows),
            })
        };
        py.detach(|| catching(append))
    }

    /// This keeps the GIL, since giving it up would take longer than the lookup.
    fn lookup<'py>(
        &self,
        table: &str,
        key: &Bound<'py, PyAny>,
        columns: Option<Vec<String>>,
    ) -> Result<Option<Bound<'py, PyTuple>>> {
        let open = self.open()?;
        catching(|| open.lookups.get(&open.database, table, key, columns))
    }

    /// The names of the tables and the registered frames.
    fn table_names(&self) -> Result<Vec<String>> {
        Ok(self.open()?.database.table_names())
    }

    fn interrupt(&self) -> Result<()> {
        self.open()?.interrupt();
        Ok(())
    }

    /// In a forked child there is nothing to close.
    fn close(&self) {
        let open = self.0.get().ok().and_then(|open| open.lock().take());
        if let Some(open) = open {
            open.is_closed.store(true, Relaxed);
            open.interrupt();
        }
    }
}

fn table_options(primary_key: Vec<String>, replace: bool) -> TableOptions {
    TableOptions::default().primary_key(primary_key).replace(replace)
}

impl Open {
    /// A cancellation for one call, which `interrupt` reaches for as long as it lives.
    fn cancellation(&self) -> Arc<Cancellation> {
        let (cancellation, mut running) = (Arc::<Cancellation>::default(), self.running.lock());
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&cancellation));
        if self.is_closed.load(Relaxed) {
            cancellation.cancel();
        }
        cancellation
    }

    fn interrupt(&self) {
        let running = std::mem::take(&mut *self.running.lock());
        running.iter().filter_map(Weak::upgrade).for_each(|statement| statement.cancel());
    }

    /// Refuses what it can before a stream is read, which can be done only once.
    fn check_registrable(&self, name: &str, schema: SchemaRef) -> Result<()> {
        ArrowTable::named(name, schema, [])?;
        let frames = self.frames.lock();
        if !frames.contains_key(&name.to_ascii_lowercase()) && self.database.table(name).is_ok() {
            let message = format!("\"{name}\" is a table, which a frame cannot replace");
            return Err(Error::new(Class::Programming, message));
        }
        Ok(())
    }

    fn watch(&self) -> Watch {
        Watch::new(self.options.progress)
    }

    fn frame(&self, frame: &Bound<'_, PyAny>) -> Result<Frame> {
        Frame::open(frame, self.watch(), self.cancellation())
    }

    fn session(
        &self,
        keep_dictionaries: Option<bool>,
        cancellation: &Cancellation,
    ) -> sigla::Result<Session> {
        let mut session = self.session.lock().clone();
        session.set_cancellation(Some(cancellation.clone()));
        keep_dictionaries.map(|keep| session.set("keep_dictionaries", keep)).transpose()?;
        Ok(session)
    }

    fn run(
        &self,
        statement: &StatementText<'_>,
        values: &[Scalar],
        keep_dictionaries: Option<bool>,
        cancellation: &Cancellation,
    ) -> Result<Outcome> {
        let run = || {
            let mut session = self.session(keep_dictionaries, cancellation)?;
            if values.is_empty() {
                let outcome = session.execute_streaming(statement.text)?;
                if let Outcome::Whole(QueryResult { setting_changed: Some(name), .. }) = &outcome {
                    self.session.lock().set(name, session.setting(name)?)?;
                }
                return Ok(outcome);
            }
            let prepared = session.prepare(statement.text)?;
            match prepared.is_query() {
                true => prepared.stream(values, Vec::new()).map(Outcome::Stream),
                false => prepared.execute(values).map(Outcome::Whole),
            }
        };
        run().map_err(|error| Error::in_script(error, statement.start))
    }
}
