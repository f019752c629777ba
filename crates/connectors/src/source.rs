//! Reads where a table is: in a file of SQLite, or in the database that a `.source` file names.

use std::path::{Path, PathBuf};

use orq_error::Result;
use serde::Deserialize;

use crate::error::invalid;

const VERSION: u32 = 1;

/// Whether the file stands for a table in a database.
pub fn is_source(path: &Path) -> bool {
    has_extension(path, "source") || has_extension(path, "sqlite")
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// The keys of a `.source` file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceConfig {
    version: Option<u32>,
    pub url: String,
    pub schema: Option<String>,
    pub table: Option<String>,
    /// The environment variable that holds the password.
    pub password_env: Option<String>,
    /// The certificates that must vouch for the server.
    pub ca: Option<PathBuf>,
    pub tls: Option<TlsWaiver>,
    /// Whether work may be pushed down to the database, which is the default.
    pub push: Option<bool>,
    /// The database's file, if it is one of SQLite.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

/// What the owner accepts in place of a verified server.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TlsWaiver {
    Unverified,
    Optional,
}

impl SourceConfig {
    pub fn read(path: &Path) -> Result<SourceConfig> {
        if has_extension(path, "sqlite") {
            return Ok(SourceConfig { file: Some(path.into()), ..SourceConfig::default() });
        }
        let text = std::fs::read_to_string(path).map_err(|why| invalid(format!("cannot be read: {why}")))?;
        let text = text.trim_start_matches('\u{feff}');
        // The whole error would quote a line, and that may hold a password.
        let mut source: SourceConfig = toml_edit::de::from_str(text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            invalid(format!("line {line}: {}", error.message()))
        })?;
        if source.version.is_some_and(|version| version != VERSION) {
            return Err(invalid(format!("this release reads sources of version {VERSION}")));
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        source.file = source.url.strip_prefix("sqlite:").map(|file| folder.join(file));
        source.ca = source.ca.map(|file| folder.join(file));
        Ok(source)
    }
}
