//! Where `shell` and `gateway` get their answers: a federation, or files.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use orq_engine::Engine;
use orq_engine::federation::files::folder;

use crate::failure::{Failure, Result};
use crate::options::{EngineArgs, PolicyArgs, ReadArgs, SchemaArgs};

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
#[command(mut_arg("schema", |schema| schema.required(false)))]
pub struct SourceArgs {
    /// An analyst's home in a federation
    #[arg(long, value_name = "DIR", group = "source")]
    #[arg(conflicts_with_all = ["schema", "text_bytes", "policy", "memory_limit", "temp_dir", "block_rows", "ProtocolArgs", "ReadArgs"])]
    home: Option<PathBuf>,
    /// A folder of files, as for `run`
    #[arg(long, value_name = "DIR", group = "source", requires = "schema")]
    data: Option<PathBuf>,
    #[command(flatten)]
    schema: Option<SchemaArgs>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    pub engine: EngineArgs,
    #[command(flatten)]
    read: ReadArgs,
}

impl SourceArgs {
    pub fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// Returns an engine over the files, with all parties in this process.
    pub fn local(&self) -> Result<Engine> {
        let (Some(schema), Some(data)) = (&self.schema, &self.data) else {
            return Err(Failure::invalid("pass --home, or --schema and --data"));
        };
        let mut engine = schema.engine(self.policy.added_to(self.engine.options()?)?, &self.read)?;
        engine.use_folder(folder(data)?);
        Ok(engine)
    }
}
