//! Makes some passes of one workload, for `count.py` to count, and prints the rows of a pass.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [name, passes] = &arguments[..] else { return Err("usage: passes WORKLOAD COUNT".into()) };
    let case = sigla_benches::cases().into_iter().find(|case| case.to_string() == *name);
    let mut run = case.ok_or_else(|| format!("no workload is named {name}"))?.prepare();
    (0..passes.parse()?).for_each(|_: usize| (run.pass)());
    println!("{}", run.rows);
    Ok(())
}
