//! sigla's tables in DataFusion's catalog.

use sigla_harness::{Answer, Result, Sessions};

use crate::{agreed, config, left_to_datafusion};

/// Both sessions have `users`, and sigla's has a primary key.
async fn users() -> Result<Sessions> {
    let sessions = Sessions::new(&config().with_information_schema(true))?;
    let rows = "INSERT INTO users VALUES (1, 'eu', 'Ann'), (2, 'eu', 'Bo'), (2, 'us', 'Cy'), (7, 'us', NULL)";
    let columns = "id INTEGER NOT NULL, region VARCHAR NOT NULL, name VARCHAR";
    let mut session = sessions.database.session();
    session.execute(&format!("CREATE TABLE users ({columns}, PRIMARY KEY (id, region))"))?;
    session.execute(rows)?;
    sessions.plain.sql(&format!("CREATE TABLE users ({columns})")).await?;
    sessions.plain.sql(rows).await?.collect().await?;
    Ok(sessions)
}

#[tokio::test]
async fn key_filters_reach_the_probe() -> Result {
    let sessions = users().await?;
    for (filter, rows) in [
        ("id = 2 AND region = 'us'", 1),
        ("id = 3 AND region = 'us'", 0),
        ("id IN (1, 7) AND region IN ('eu', 'us')", 2),
        ("id IN (1, 2, 3, 4, 5, 7) AND region = 'eu' AND lower(name) = 'bo'", 1),
        ("id = 1 AND random() < 2 AND region = 'eu'", 1),
    ] {
        let answer = agreed(&sessions, &format!("SELECT name FROM users WHERE {filter}")).await?;
        assert!(answer.explain().contains("KeyProbe"), "{filter}\n{}", answer.explain());
        assert_eq!(answer.row_count(), rows, "{filter}");
    }
    let half_a_key = agreed(&sessions, "SELECT name FROM users WHERE id = 2").await?;
    assert!(!half_a_key.explain().contains("KeyProbe"));
    Ok(())
}

#[tokio::test]
async fn a_table_joins_datafusions_own() -> Result {
    let sessions = users().await?;
    for context in [&sessions.plain, &sessions.sigla] {
        context
            .sql("CREATE TABLE regions (code TEXT, tax INT) AS VALUES ('eu', 20), ('us', 8)")
            .await?;
    }
    let sql = "SELECT code, sum(tax) FROM users JOIN regions ON region = code GROUP BY code";
    assert_eq!(left_to_datafusion(&agreed(&sessions, sql).await?), [""; 0]);
    for sql in ["SELECT * FROM users", "SELECT count(*) FROM users", "SELECT 1 FROM users LIMIT 2"]
    {
        agreed(&sessions, sql).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_catalog_follows_the_database() -> Result {
    let Sessions { sigla, database, .. } = users().await?;
    let count = async |sql| Answer::of(&sigla, sql).await.map(|answer| answer.row_count());
    let listed = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'";
    assert_eq!(count(listed).await?, 1);

    database.session().execute("CREATE TABLE later AS SELECT * FROM users")?;
    database.session().execute("DELETE FROM users WHERE region = 'eu'")?;
    assert_eq!(count(listed).await?, 2);
    assert_eq!(count("SELECT * FROM later").await?, 4);
    assert_eq!(count("SELECT * FROM users").await?, 2);

    for sql in
        ["DROP TABLE users", "CREATE TABLE users (n INT)", "INSERT INTO users VALUES (9, 'eu', '')"]
    {
        assert!(count(sql).await.is_err(), "{sql}");
    }
    assert_eq!(count("SELECT * FROM users").await?, 2);

    let stale = sigla.sql("SELECT * FROM later").await?;
    database.drop_table("later")?;
    assert!(stale.collect().await.is_err_and(|error| error.to_string().contains("later")));
    Ok(())
}

#[tokio::test]
async fn explain_shows_what_sigla_took() -> Result {
    let Sessions { sigla, .. } = users().await?;
    for (form, shown) in
        [("", "Aggregate"), ("ANALYZE", "sigla_runs=1"), ("FORMAT tree", "Aggregate")]
    {
        let sql = format!("EXPLAIN {form} SELECT region, count(*) FROM users GROUP BY region");
        let text = sigla.sql(&sql).await?.to_string().await?;
        let (_, below) = text.split_once("SiglaExec").ok_or(text.as_str())?;
        assert!(below.contains(shown), "{text}");
    }
    Ok(())
}
