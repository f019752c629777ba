//! Helpers that build engines and run the binary for the tests.

use std::fs;
use std::path::Path;

use orq_engine::{Engine, Options, Scheme, Value};

/// Returns the root folder of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Reads a file in `examples/`.
pub fn example_file(name: &str) -> String {
    fs::read_to_string(root().join("examples").join(name)).unwrap()
}

pub fn options(protocol: Scheme) -> Options {
    let mut options = Options::default();
    options.protocol = protocol;
    options
}

/// Returns options under which every plan runs in blocks of so many rows, all of which are spilled.
pub fn in_blocks(protocol: Scheme, block_rows: usize) -> Options {
    let mut options = options(protocol);
    options.block_rows = block_rows.try_into().ok();
    options
}

/// Returns an engine on in-memory links. Each table's rows are split between two owners. If the owners stay online,
/// some tables are at one of them alone.
pub fn engine_with(schema: &str, tables: &[(impl AsRef<str>, Vec<Vec<Value>>)], options: Options) -> Engine {
    let members = options.protocol.members() + 1;
    let is_federated = options.federated;
    let mut engine = Engine::new(schema, options).unwrap();
    engine.over(orq_net::memory(members));
    for (place, (table, rows)) in tables.iter().enumerate() {
        let thirds = if is_federated { [1, 0, 3, 0, 3][(place + rows.len()) % 5] } else { 1 };
        let (north, south) = rows.split_at(rows.len() * thirds / 3);
        engine.add_rows(table.as_ref(), "north", north).unwrap();
        engine.add_rows(table.as_ref(), "south", south).unwrap();
    }
    engine
}

pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// Runs the binary in `folder`.
pub fn orq_sql(folder: &Path, args: &[&str], input: impl Into<Vec<u8>>) -> Outcome {
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_orq-sql"));
    let output = command.current_dir(folder).args(args).write_stdin(input).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}
