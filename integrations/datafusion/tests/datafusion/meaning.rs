//! Where the two engines' SQL differs, DataFusion's meaning holds.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, DictionaryArray, Int32Array, RecordBatch, StringArray,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use sigla_harness::{Answer, Result, Sessions, Source};

use crate::{agreed, config, left_to_datafusion, sessions_with, sigla_ran};

const ROWS: &str = r"
    SELECT id, word::TEXT AS word, small::INT AS small, big, arrow_cast(id, 'UInt64') AS unsigned,
           price::DECIMAL(10, 2) AS price, real::DOUBLE AS real, day::DATE AS day
    FROM (VALUES
        (1, 'a',       7,           9223372036854775807,  '1.00',  '0.0',  '2024-01-31'),
        (2, 'a',       -7,          9223372036854775807,  '0.01',  '-0.0', '2024-02-29'),
        (3, 'a',       2147483647,  3,                    '0.01',  'NaN',  NULL),
        (4, 'Straße',  0,           -9223372036854775807, '-2.50', '-NaN', '1969-12-31'),
        (5, '50%',     NULL,        NULL,                 NULL,    NULL,   '2024-01-31'),
        (6, 'x\y',     -2147483648, 1,                    '99.99', '2.5',  '2024-12-30'),
        (7, NULL,      2,           2,                    '-0.05', '-inf', '2024-01-01'),
        (8, '',        2,           NULL,                 '3.33',  '2.5',  NULL),
        (9, '12',      3,           5,                    '3.34',  '0.5',  '2000-02-29')
    ) v(id, word, small, big, price, real, day)";

pub async fn all_sessions() -> Result<[Sessions; 2]> {
    Ok([
        sessions_with(Source::Tables, ROWS).await?,
        sessions_with(Source::BatchDictionaries, ROWS).await?,
    ])
}

/// sigla runs the whole of each query, and gives DataFusion's answer.
pub async fn check_taken(queries: &[&str]) -> Result {
    for sessions in all_sessions().await? {
        for sql in queries {
            let answer = agreed(&sessions, sql).await?;
            let is_taken = sigla_ran(&answer) && left_to_datafusion(&answer).is_empty();
            assert!(is_taken, "{sql}\n{}", answer.explain());
        }
    }
    Ok(())
}

#[tokio::test]
async fn arithmetic_is_datafusions() -> Result {
    check_taken(&[
        "SELECT small / 2, small % 3, -big, big + 1, big * 2, small + small FROM t ORDER BY id",
        "SELECT id FROM t WHERE small / 2 = 3 OR big + big < 0 ORDER BY id",
        "SELECT CASE WHEN small <> 0 THEN 14 / small END FROM t ORDER BY id",
        "SELECT price * price, price / 3, price + 1, price - price * 2, price % 2 FROM t ORDER BY id",
        "SELECT price::INT a, price::DECIMAL(10, 1) b, price::DOUBLE c, big::DOUBLE FROM t ORDER BY id",
        "SELECT TRY_CAST(word AS INT), TRY_CAST(real AS INT), real::TEXT r FROM t ORDER BY id",
        "SELECT day + INTERVAL '1 month', day - DATE '2024-01-01', extract(week FROM day) FROM t ORDER BY id",
        "SELECT real = 0, real > 1, real IN (0.0, 2.5, 1, 3) FROM t ORDER BY id",
    ])
    .await
}

#[tokio::test]
async fn strings_are_datafusions() -> Result {
    check_taken(&[
        r"SELECT id FROM t WHERE word LIKE '%\%' OR word LIKE 'x\\_' ORDER BY id",
        "SELECT id FROM t WHERE word ILIKE 'STRA_E' OR word LIKE '_2' ORDER BY id",
        "SELECT id FROM t WHERE word NOT LIKE '%a%' ORDER BY id",
        "SELECT upper(word), substr(word, 0, 2), concat(word, 'x'), word || 'x', count(*) FROM t GROUP BY 1, 2, 3, 4",
        "SELECT coalesce(word, 'none'), word IS NULL, count(*) FROM t GROUP BY 1, 2",
        "SELECT word IN ('a', '', '12', NULL), word NOT IN ('a', 'b', 'c', 'd') FROM t ORDER BY id",
        "SELECT CASE word WHEN 'a' THEN 'one' WHEN '' THEN word END, count(*) FROM t GROUP BY 1",
    ])
    .await
}

#[tokio::test]
async fn aggregates_are_datafusions() -> Result {
    check_taken(&[
        "SELECT word, sum(big), sum(small), sum(unsigned), sum(price) FROM t GROUP BY word",
        "SELECT word, avg(price), avg(small), min(price), max(day), count(big) FROM t GROUP BY word",
        "SELECT count(*), count(word), sum(big), avg(price), min(word) FROM t WHERE id > 100",
        "SELECT count(DISTINCT word), count(DISTINCT small), sum(DISTINCT small), max(word) FROM t",
        "SELECT word, count(*) FILTER (WHERE small > 0), sum(price) FILTER (WHERE id > 1) FROM t GROUP BY word",
        "SELECT DISTINCT word, small > 0 FROM t",
        "SELECT word FROM t GROUP BY word HAVING count(*) > 1",
    ])
    .await
}

#[tokio::test]
async fn statistics_and_bits_are_datafusions() -> Result {
    check_taken(&[
        "SELECT word, median(small), median(price), median(id) FILTER (WHERE id > 1) FROM t GROUP BY word",
        "SELECT median(big), median(price), stddev(small), min(word) FROM t WHERE id <> 3",
        "SELECT word, stddev(small), var_samp(price), stddev(real) FROM t GROUP BY word",
        "SELECT word, bit_and(small), bit_or(big), bit_xor(unsigned), bool_and(small > 0), bool_or(big > 2) FROM t GROUP BY word",
        "SELECT median(small), stddev(big), bit_and(id), bool_or(id > 0), min(word) FROM t WHERE id > 100",
    ])
    .await
}

#[tokio::test]
async fn grouping_sets_are_datafusions() -> Result {
    check_taken(&[
        "SELECT word, day, count(*), sum(big), avg(price), median(small) FROM t GROUP BY ROLLUP (word, day)",
        "SELECT word, small, grouping(word), grouping(small, word), count(DISTINCT day) FROM t GROUP BY CUBE (word, small)",
        "SELECT word, grouping(word), min(word), count(*) FILTER (WHERE id > 2) FROM t GROUP BY GROUPING SETS ((word), (), (word), ())",
        "SELECT word, count(*), sum(price) FROM t WHERE id > 100 GROUP BY ROLLUP (word)",
        "SELECT id, upper(word), count(*) FROM t GROUP BY id, ROLLUP (upper(word))",
    ])
    .await
}

#[tokio::test]
async fn a_union_is_taken_with_the_step_above_it() -> Result {
    check_taken(&[
        "SELECT word, small FROM t UNION SELECT upper(word), big FROM t",
        "SELECT count(*) FROM (SELECT word FROM t WHERE id > 2 UNION ALL SELECT word FROM t WHERE word < 'b')",
        "SELECT word, id FROM t UNION ALL SELECT NULL, -id FROM t UNION ALL SELECT 'z', 0 ORDER BY id",
        "SELECT t.id, u.k FROM t JOIN (SELECT word, 1 AS k FROM t UNION ALL SELECT word, 2 FROM t) u USING (word)",
    ])
    .await
}

#[tokio::test]
async fn nulls_sort_where_datafusion_puts_them() -> Result {
    check_taken(&[
        "SELECT word, id FROM t ORDER BY word, id",
        "SELECT word, id FROM t ORDER BY word DESC, id",
        "SELECT word, id FROM t ORDER BY word DESC NULLS LAST, id LIMIT 4",
        "SELECT id FROM t ORDER BY day NULLS FIRST, -id LIMIT 4 OFFSET 1",
        "SELECT id + 1 FROM t ORDER BY price DESC, id",
    ])
    .await
}

#[tokio::test]
async fn joins_are_datafusions() -> Result {
    let kinds = ["INNER", "LEFT", "RIGHT", "FULL"];
    let joins = kinds.map(|kind| {
        format!("SELECT a.id, b.word FROM t a {kind} JOIN t b ON a.word = b.word AND a.id < b.id")
    });
    check_taken(&joins.each_ref().map(String::as_str)).await?;
    check_taken(&[
        "SELECT a.id, b.id FROM t a JOIN t b ON a.word IS NOT DISTINCT FROM b.word",
        "SELECT a.id, b.id FROM t a LEFT JOIN t b ON a.small > b.big",
        "SELECT a.word, b.id FROM t a, t b",
        "SELECT id FROM t WHERE small IN (SELECT big FROM t)",
        "SELECT id FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE a.small = b.big)",
        "SELECT id FROM t a WHERE id = 1 OR EXISTS (SELECT 1 FROM t b WHERE a.small = b.big)",
        "SELECT word FROM t INTERSECT SELECT word FROM t WHERE id > 4",
        "SELECT id FROM t WHERE price > (SELECT min(price) FROM t WHERE small = 3) - 1 ORDER BY id",
    ])
    .await
}

#[tokio::test]
async fn what_would_differ_stays_with_datafusion() -> Result {
    for sessions in all_sessions().await? {
        for (sql, kept) in [
            ("SELECT real, count(*) FROM t GROUP BY real", "AggregateExec"),
            ("SELECT id FROM t ORDER BY real, id", "SortExec"),
            ("SELECT word, max(real) FROM t GROUP BY word", "AggregateExec"),
            ("SELECT a.id FROM t a JOIN t b ON a.real = b.real", "JoinExec"),
            ("SELECT word, median(real) FROM t GROUP BY word", "AggregateExec"),
            ("SELECT word, var_pop(real) FROM t GROUP BY word", "AggregateExec"),
            ("SELECT word FROM t UNION ALL SELECT word FROM t", "UnionExec"),
            ("SELECT id FROM t WHERE small NOT IN (SELECT big FROM t)", "JoinExec"),
        ] {
            let answer = agreed(&sessions, sql).await?;
            assert!(left_to_datafusion(&answer).contains(&kept), "{sql}\n{}", answer.explain());
        }
    }
    Ok(())
}

/// DataFusion accepts two orders in one aggregate only if what it knows of the rows makes them one.
#[tokio::test]
async fn what_is_known_of_the_rows_holds_above_sigla() -> Result {
    let both = "string_agg(x, ',' ORDER BY k, x), string_agg(x, ';' ORDER BY x)";
    for sessions in all_sessions().await? {
        for rows in [
            "SELECT small AS k, word AS x FROM t WHERE small = 2",
            "SELECT small AS k, min(word) AS x FROM t WHERE small = 2 GROUP BY small, id",
            "SELECT 7 AS k, a.word AS x FROM t a JOIN t b ON a.word = b.word",
            "SELECT a.word AS k, b.word AS x FROM t a JOIN t b ON a.word = b.word",
        ] {
            agreed(&sessions, &format!("SELECT {both} FROM ({rows})")).await?;
        }
    }
    Ok(())
}

/// Each branch has one value of `k`, but their rows are mixed when sigla has read them.
#[tokio::test]
async fn a_constant_of_each_partition_is_none_above_sigla() -> Result {
    let sessions = sessions_with(Source::BatchDictionaries, ROWS).await?;
    let rows = "SELECT 2 AS k, word FROM t UNION ALL SELECT 1, word FROM t";
    for direction in ["ASC", "DESC"] {
        let sql = format!("SELECT k FROM ({rows}) GROUP BY k, word ORDER BY k {direction}");
        assert!(sigla_ran(&agreed(&sessions, &sql).await?));
    }
    Ok(())
}

#[tokio::test]
async fn a_null_among_a_dictionarys_values_stays_null() -> Result {
    let values = Arc::new(StringArray::from(vec![Some("a"), None, Some("")]));
    let keys = Int32Array::from(vec![Some(0), Some(1), Some(2), None, Some(1)]);
    let word = Arc::new(DictionaryArray::new(keys, values.clone()));
    let id = Arc::new(Int32Array::from_iter_values(0..5));
    let batch = RecordBatch::try_from_iter([("id", id as ArrayRef), ("word", word.clone())])?;
    // The function gives the row of `word` that each id stands for.
    let result = word.data_type().clone();
    let body = Arc::new(move |ids: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(take(word.as_ref(), &ids[0].to_array(1)?, None)?))
    });
    let function =
        create_udf("word_of", vec![DataType::Int32], result, Volatility::Immutable, body);

    let sessions = Sessions::new(&config())?;
    for context in [&sessions.plain, &sessions.sigla] {
        context.register_batch("t", batch.clone())?;
        context.register_udf(function.clone());
    }
    for sql in [
        "SELECT id, word, word IS NULL FROM t ORDER BY id DESC",
        "SELECT id, word_of(id), word_of(id) IS NULL FROM t ORDER BY id DESC",
        "SELECT count(word), count(word_of(id)), count(DISTINCT word_of(id)) FROM t WHERE id >= 0",
        "SELECT a.id, b.id FROM t a JOIN t b ON a.word = word_of(b.id)",
    ] {
        assert!(sigla_ran(&agreed(&sessions, sql).await?), "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn a_volatile_function_runs_for_each_row() -> Result {
    let sql = "SELECT count(DISTINCT word || uuid()) FROM t WHERE word = 'a'";
    for sessions in all_sessions().await? {
        agreed(&sessions, sql).await?;
    }
    Ok(())
}

#[tokio::test]
async fn errors_are_datafusions() -> Result {
    for sessions in all_sessions().await? {
        for sql in ["SELECT sum(id / small) FROM t", "SELECT sum(word::INT) FROM t WHERE id = 4"] {
            let [without, with] = [&sessions.plain, &sessions.sigla].map(|it| Answer::of(it, sql));
            let [without, with] = [without.await, with.await].map(|it| Some(it.err()?.to_string()));
            let (without, with) = without.zip(with).ok_or("it ran")?;
            // Either may meet another of the failing values first.
            let cause = without.split('\'').next().ok_or("no text")?;
            assert!(with.contains(cause), "{with}, not {without}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn plain_strings_in_memory_stay_with_datafusion() -> Result {
    let Sessions { sigla, .. } = sessions_with(Source::Tables, ROWS).await?;
    sigla.sql("CREATE TABLE own AS SELECT * FROM t").await?;
    let answer = Answer::of(&sigla, "SELECT word, count(*) FROM own GROUP BY word").await?;
    assert_eq!((answer.row_count(), sigla_ran(&answer)), (7, false));
    Ok(())
}
