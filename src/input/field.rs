//! Reading a few fields of one of Kubernetes' own objects, with the path of whichever cannot be
//! read.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Problem;

/// A place in an object, which an error can name.
pub(crate) struct Field<'a> {
    pub value: &'a Value,
    pub path: String,
}

impl<'a> Field<'a> {
    pub fn root(object: &'a Value) -> Self {
        Self {
            value: object,
            path: String::new(),
        }
    }

    pub fn at(&self, name: &str) -> Self {
        let path = if self.path.is_empty() {
            name.to_owned()
        } else {
            format!("{}.{name}", self.path)
        };
        Self {
            value: &self.value[name],
            path,
        }
    }

    /// `None` if it is absent or null.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>, Problem> {
        serde_path_to_error::deserialize(self.value).map_err(|error| {
            let inner = error.path().to_string();
            let path = match inner.as_str() {
                "." => self.path.clone(),
                _ if self.path.is_empty() || inner.starts_with('[') => {
                    format!("{}{inner}", self.path)
                }
                _ => format!("{}.{inner}", self.path),
            };
            Problem::new(path, error.inner().to_string())
        })
    }
}
