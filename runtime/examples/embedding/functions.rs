//! A host's function, which runs on the three cities and not on the 100,000 rows.

use std::sync::Arc;

use arrow_array::StringArray;
use arrow_array::cast::AsArray;
use arrow_schema::DataType::Utf8View;
use sigla::{Database, HostFunction};

use crate::{Result, print, shop};

pub fn run() -> Result {
    let database = shop(Database::builder())?;
    database.register_function(HostFunction::new(
        "hemisphere",
        [Utf8View],
        Utf8View,
        |args, rows| {
            println!("called for {rows} values");
            let of = |city| if city == "Lima" { "south" } else { "north" };
            Ok(Arc::new(
                args[0].as_string_view().iter().map(|city| city.map(of)).collect::<StringArray>(),
            ))
        },
    ))?;
    let query = "SELECT hemisphere(city), count(*) FROM sales GROUP BY 1 ORDER BY 1";
    print(database.session().stream(query, Vec::new())?)
}
