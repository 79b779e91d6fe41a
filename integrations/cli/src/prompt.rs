//! The interactive prompt.

use std::env;
use std::io::{self, Write};

use rustyline::config::Behavior;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use sigla::script::is_complete;

use crate::error::{Error, Result};
use crate::shell::Shell;

const HISTORY_FILE: &str = ".sigla_history";
const HISTORY_ENTRIES: usize = 1000;

/// Reads and runs statements until the input ends. A statement that fails, or that Ctrl-C stops,
/// does not end it.
pub fn run(shell: &mut Shell) -> Result<()> {
    // The prompt stays on the terminal when results go to a file.
    let config = Config::builder().behavior(Behavior::PreferTerm);
    let mut editor = DefaultEditor::with_config(config.max_history_size(HISTORY_ENTRIES)?.build())?;
    // History is a convenience: the prompt works without a file that it can read and write.
    let history = env::home_dir().map(|home| home.join(HISTORY_FILE));
    if let Some(path) = &history {
        let _ = editor.load_history(path);
    }
    let version = env!("CARGO_PKG_VERSION");
    writeln!(
        io::stderr(),
        "sigla {version}. End each statement with ';'. Try SHOW TABLES; and DESCRIBE name; Ctrl-D leaves."
    )?;

    while let Some(script) = read_script(&mut editor)? {
        editor.add_history_entry(script.trim_end())?;
        if let Some(path) = &history {
            let _ = editor.append_history(path);
        }
        shell.cancellation().reset();
        match shell.run(&script) {
            Err(error @ Error::Write(_)) => return Err(error),
            Err(error) => writeln!(io::stderr(), "{}", error.report())?,
            Ok(()) => {}
        }
    }
    Ok(())
}

/// Reads lines until every statement in them has ended. Gives none when the user leaves.
fn read_script(editor: &mut DefaultEditor) -> Result<Option<String>> {
    let mut script = String::new();
    loop {
        match editor.readline(if script.is_empty() { "sigla> " } else { "   ... " }) {
            Ok(line) if script.is_empty() && asks_to_leave(&line) => return Ok(None),
            Ok(line) => {
                script.extend([&line, "\n"]);
                if is_complete(&script) {
                    return Ok(Some(script));
                }
            }
            Err(ReadlineError::Interrupted) => script.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
    }
}

fn asks_to_leave(line: &str) -> bool {
    let word = line.trim().trim_end_matches(';');
    ["exit", "quit", ".exit", ".quit", r"\q"].iter().any(|known| word.eq_ignore_ascii_case(known))
}
