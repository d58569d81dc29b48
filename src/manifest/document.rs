//! A small file of one YAML or JSON document that is no Kubernetes object, such as a price list.

use std::path::Path;

use serde_json::Value;

use super::{Error, Source, limits::InputCounter, read_small_file, yaml};

/// The value of the document, read by the same rules as a manifest. An empty file is `null`.
pub fn read_document(path: &Path) -> Result<Value, Error> {
    let error = |line, message: String| Error {
        at: Source {
            file: path.to_string_lossy().into(),
            line,
        },
        message,
    };
    let text =
        read_small_file(path).map_err(|cause| error(None, format!("cannot be read: {cause}")))?;
    let document = yaml::document(&text, &mut InputCounter::default())
        .map_err(|failure| error(Some(failure.line), failure.cause.to_string()))?;
    let Some(document) = document else {
        return Ok(Value::Null);
    };
    if document.dropped_line.is_some() {
        let message = "a second document starts here, and only one is read: remove the `---`";
        return Err(error(document.dropped_line, message.to_owned()));
    }
    Ok(document.value)
}
