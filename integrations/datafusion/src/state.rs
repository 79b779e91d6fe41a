//! Gives a session new optimizer rules, and leaves the rest of its state as it was.
//!
//! DataFusion can change those rules only by building the state again. Its builder registers the
//! functions in no fixed order, each under all of its aliases. That would bring back names that
//! the host had removed, or had given to functions of its own, so they are registered here.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::Null;
use datafusion::common::{Result, internal_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::Volatility::Immutable;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{create_udaf, create_udf, create_udwf};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::prelude::SessionContext;

/// Gives the runtime that a session has now.
pub(crate) type CurrentRuntime = Box<dyn Fn() -> Arc<RuntimeEnv> + Send + Sync>;

/// `SET datafusion.runtime.memory_limit` replaces a session's runtime, and a rule is not told.
pub(crate) fn current_runtime(context: &SessionContext, state: &SessionState) -> CurrentRuntime {
    let (session, first) = (context.state_weak_ref(), Arc::clone(state.runtime_env()));
    Box::new(move || {
        // A host may plan on a copy of the state that outlives the session, or under its lock.
        let current = || Some(Arc::clone(session.upgrade()?.try_read_recursive()?.runtime_env()));
        current().unwrap_or_else(|| Arc::clone(&first))
    })
}

pub(crate) fn with_rules(
    old: &SessionState,
    rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>,
) -> Result<SessionState> {
    let mut new = SessionStateBuilder::new_from_existing(old.clone())
        .with_session_id(old.session_id().to_owned())
        .with_physical_optimizer_rules(rules)
        .build();
    *new.config_mut() = old.config().clone();

    // Removing a name removes its function's aliases too, so it first goes to one that has none.
    for name in restore(old, &mut new, SessionState::scalar_functions, SessionState::register_udf)?
    {
        new.register_udf(
            create_udf(&name, vec![], Null, Immutable, Arc::new(|_| removed())).into(),
        )?;
        new.deregister_udf(&name)?;
    }
    for name in
        restore(old, &mut new, SessionState::aggregate_functions, SessionState::register_udaf)?
    {
        let (result, body) = (Null.into(), Arc::new(|_: AccumulatorArgs<'_>| removed()));
        new.register_udaf(
            create_udaf(&name, vec![], result, Immutable, body, Arc::default()).into(),
        )?;
        new.deregister_udaf(&name)?;
    }
    for name in restore(old, &mut new, SessionState::window_functions, SessionState::register_udwf)?
    {
        new.register_udwf(
            create_udwf(&name, Null, Null.into(), Immutable, Arc::new(removed)).into(),
        )?;
        new.deregister_udwf(&name)?;
    }
    let register = SessionState::register_higher_order_function;
    for name in restore(old, &mut new, SessionState::higher_order_functions, register)? {
        new.deregister_higher_order_function(&name)?;
    }
    Ok(new)
}

/// Makes each of the old names of one kind of function stand for what it did. Gives the names that
/// only the new state has.
fn restore<F>(
    old: &SessionState,
    new: &mut SessionState,
    functions: fn(&SessionState) -> &HashMap<String, Arc<F>>,
    register: impl Fn(&mut SessionState, Arc<F>) -> Result<Option<Arc<F>>>,
) -> Result<Vec<String>> {
    // A function can take a name only from one that the host registered after it, so this ends.
    while let Some((_, function)) = functions(old).iter().find(|(name, function)| {
        !functions(new).get(*name).is_some_and(|current| Arc::ptr_eq(current, function))
    }) {
        register(new, Arc::clone(function))?;
    }
    Ok(functions(new).keys().filter(|name| !functions(old).contains_key(*name)).cloned().collect())
}

fn removed<T>() -> Result<T> {
    internal_err!("a function was called after it was removed")
}
