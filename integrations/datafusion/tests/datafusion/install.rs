//! `install` changes nothing else in a session.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use sigla::Database;
use sigla_datafusion::install;
use sigla_harness::{Answer, Result};

#[tokio::test]
async fn installing_keeps_the_session_and_works_once() -> Result {
    let (context, database) = (SessionContext::new(), Database::new()?);
    context.sql("CREATE TABLE own AS VALUES (1), (2)").await?;
    context.sql("SET datafusion.execution.batch_size = 17").await?;
    install(&context, &database)?;
    assert_eq!(Answer::of(&context, "SELECT * FROM own").await?.row_count(), 2);
    assert_eq!(context.copied_config().batch_size(), 17);
    assert!(install(&context, &database).is_err_and(|it| it.to_string().contains("already")));
    Ok(())
}

fn minus_one(name: &str) -> ScalarUDF {
    let body = Arc::new(|_: &[_]| Ok(ColumnarValue::Scalar(ScalarValue::from(-1))));
    create_udf(name, vec![DataType::Utf8], DataType::Int32, Volatility::Immutable, body)
}

/// For each kind of function, the very one that each name stands for.
fn functions(state: &SessionState) -> [BTreeMap<&String, *const ()>; 4] {
    fn addresses<F>(functions: &HashMap<String, Arc<F>>) -> BTreeMap<&String, *const ()> {
        functions.iter().map(|(name, function)| (name, Arc::as_ptr(function).cast())).collect()
    }
    [
        addresses(state.scalar_functions()),
        addresses(state.aggregate_functions()),
        addresses(state.window_functions()),
        addresses(state.higher_order_functions()),
    ]
}

#[tokio::test]
async fn each_name_keeps_its_function() -> Result {
    let context = SessionContext::new();
    // An alias of a built-in function, and the name of one that keeps its aliases.
    context.register_udf(minus_one("length"));
    context.register_udf(minus_one("strpos"));
    context.register_udf(minus_one("own").with_aliases(["length", "pow"]));
    context.register_udaf(context.udaf("max")?.as_ref().clone().with_aliases(["mean"]));
    context.register_udwf(context.udwf("rank")?.as_ref().clone().with_aliases(["dense_rank"]));
    // Names that are gone, though a function that stays has them as aliases.
    context.deregister_udf("list_sort");
    context.deregister_udaf("var_samp");
    context.deregister_higher_order_function("list_transform");
    context.register_udf(minus_one("substring"));
    context.deregister_udf("substring");
    context.register_udf(minus_one("list_has"));
    context.deregister_udf("list_has");

    let before = context.state();
    install(&context, &Database::new()?)?;
    let after = context.state();
    for (before, after) in functions(&before).iter().zip(functions(&after)) {
        let names = before.keys().chain(after.keys());
        let changed: Vec<_> = names.filter(|name| before.get(*name) != after.get(*name)).collect();
        assert!(changed.is_empty(), "{changed:?}");
    }
    assert_eq!(before.config_options().entries(), after.config_options().entries());
    assert_eq!(Answer::of(&context, "SELECT 1 WHERE length('abc') = -1").await?.row_count(), 1);
    Ok(())
}
