//! YAML and JSON files into Kubernetes objects, each with its file and line.
//!
//! An object has the value that kubectl would send for it. Nothing that might be a manifest is
//! dropped in silence: it becomes an object or an error, and one error never hides the other
//! documents and files.

mod document;
mod files;
mod limits;
mod objects;
mod scalar;
mod split;
mod text;
mod yaml;

#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc};

use serde_json::Value;

pub use document::read_document;
pub use files::read;
pub use text::read_small_file;

/// Where something was read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    /// The path as the user gave it, or `<stdin>`.
    pub file: Arc<str>,
    /// Counted from 1. An error about a whole file or directory has none.
    pub line: Option<usize>,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// One Kubernetes object. It has an `apiVersion` and a `kind`; nothing else about it is checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// The whole object.
    pub value: Value,
    /// Where it starts.
    pub source: Source,
}

impl Object {
    /// Its `apiVersion`.
    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    /// Its `kind`.
    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    /// Its `metadata.name`, if that is a string.
    pub fn name(&self) -> Option<&str> {
        self.value["metadata"]["name"].as_str()
    }
}

/// Something that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{at}: {message}")]
pub struct Error {
    /// The file, and the line if there is one.
    pub at: Source,
    /// The cause, on one line.
    pub message: String,
}

/// All that some files hold, in the order of the files and of the documents in them.
#[derive(Debug, Default)]
pub struct Manifests {
    /// The objects, with lists replaced by their items.
    pub objects: Vec<Object>,
    /// What could not be read.
    pub errors: Vec<Error>,
}

/// Reads the text of one file, which errors and objects will name as `file`.
pub fn parse(file: &str, text: &str) -> Manifests {
    objects::collect(
        file,
        text,
        objects::FileOrigin::Named,
        &mut limits::InputCounter::default(),
    )
}
