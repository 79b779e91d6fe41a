//! Adds sigla to a DataFusion session, and joins one of its tables to one of DataFusion's.

use std::error::Error;

use datafusion::prelude::SessionContext;
use sigla::Database;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let database = Database::new()?;
    let mut session = database.session();
    session.execute("CREATE TABLE sales (id BIGINT PRIMARY KEY, city VARCHAR, amount INTEGER)")?;
    session.execute("INSERT INTO sales VALUES (1, 'Oslo', 10), (2, 'Lima', 7), (3, 'Oslo', 5)")?;

    let context = SessionContext::new();
    sigla_datafusion::install(&context, &database)?;
    context.sql("CREATE TABLE cities (name TEXT, country TEXT) AS VALUES ('Oslo', 'Norway'), ('Lima', 'Peru')").await?;

    for sql in [
        "SELECT country, sum(amount) AS total FROM sales JOIN cities ON city = name
         GROUP BY country ORDER BY total DESC",
        "SELECT city, amount FROM sales WHERE id = 2",
    ] {
        context.sql(&format!("EXPLAIN {sql}")).await?.show().await?;
        context.sql(sql).await?.show().await?;
    }
    Ok(())
}
