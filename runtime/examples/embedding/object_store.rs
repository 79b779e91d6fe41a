//! A Parquet file in an object store, read in place on tokio.

use std::ops::Range;
use std::sync::Arc;

use object_store::memory::InMemory;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use parquet::arrow::ArrowWriter;
use sigla::{Database, Input, ParquetFile, PendingBytes, RangeReader};
use tokio::runtime::{Builder, Handle};

use crate::{Result, print, sales};

struct Object {
    store: Arc<dyn ObjectStore>,
    meta: ObjectMeta,
    runtime: Handle,
}

impl RangeReader for Object {
    fn size(&self) -> u64 {
        self.meta.size
    }

    fn read(&self, range: Range<u64>) -> PendingBytes {
        let (store, path) = (self.store.clone(), self.meta.location.clone());
        // The tag makes the read fail if the object has been replaced.
        let options =
            GetOptions::new().with_range(Some(range)).with_if_match(self.meta.e_tag.clone());
        // sigla's threads are not tokio's, so the request runs as a task of the runtime.
        let task =
            self.runtime.spawn(async move { store.get_opts(&path, options).await?.bytes().await });
        Box::pin(async move { Ok(task.await??) })
    }
}

pub fn run() -> Result {
    let rows = sales(&["Oslo", "Lima", "Pune"], 100_000)?;
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None)?;
    writer.write(&rows)?;

    let (runtime, store) = (Builder::new_multi_thread().build()?, Arc::new(InMemory::new()));
    let file = runtime.block_on(async {
        let path = "sales.parquet".into();
        store.put(&path, writer.into_inner()?.into()).await?;
        let object = Object { meta: store.head(&path).await?, store, runtime: Handle::current() };
        Result::Ok(ParquetFile::new(path.as_ref(), Arc::new(object)).await?)
    })?;

    let input = Input::from_source("sales", Arc::new(file))?;
    let query = "SELECT city, sum(amount) FROM sales GROUP BY city ORDER BY city";
    print(Database::new()?.session().stream(query, vec![input])?)
}
