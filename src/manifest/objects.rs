//! Parses the documents of one file, and then tells the manifests among them from other YAML.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Error, Manifests, Object, Source,
    limits::{InputCounter, LimitError},
    split::{DocumentSplitter, DocumentText},
    yaml::{self, ParseErrorKind},
};

/// How a file came to be read.
#[derive(Clone, Copy, PartialEq)]
pub enum FileOrigin {
    /// The user named the file, so it is meant to be a manifest.
    Named,
    /// It was in a directory, among whatever else a repository holds.
    Found,
}

/// What `text` holds. `usage` grows by what is returned.
pub fn collect(
    file: &str,
    text: &str,
    origin: FileOrigin,
    counter: &mut InputCounter,
) -> Manifests {
    let initial_count = counter.value_count;
    let mut collector = ObjectCollector {
        file: file.into(),
        counter,
        manifests: Manifests::default(),
        must_report: false,
    };

    for part in DocumentSplitter::of(text) {
        if let Err(exceeded) = collector.part(&part) {
            let at = collector.source(part.lines_before + 1);
            collector.manifests.errors.push(Error {
                at,
                message: exceeded.to_string(),
            });
            break;
        }
    }
    let ObjectCollector {
        manifests,
        must_report,
        ..
    } = collector;

    // An error in some other tool's settings is none of our business.
    if origin == FileOrigin::Found
        && !must_report
        && !manifests.errors.is_empty()
        && !has_type_key(text)
    {
        counter.value_count = initial_count;
        return Manifests::default();
    }
    manifests
}

/// Whether a file that does not parse has the key `apiVersion`, or `kind` at its top level. The
/// error may come before them, so each key is parsed by itself.
fn has_type_key(text: &str) -> bool {
    for line in text.lines() {
        for (index, entry) in line.split(['{', ',']).enumerate() {
            let Some((key, _)) = entry.split_once(':') else {
                continue;
            };
            let is_top_level = index == 0 && !key.starts_with([' ', '\t', '-']);
            match yaml::first_scalar(key.trim()).as_deref() {
                Some("apiVersion") => return true,
                Some("kind") if is_top_level => return true,
                _ => {}
            }
        }
    }
    false
}

/// Its methods fail only at the limit on values, which ends the file.
struct ObjectCollector<'a> {
    file: Arc<str>,
    counter: &'a mut InputCounter,
    manifests: Manifests,
    /// Whether the file's errors count wherever it was found, as when one of its documents is a
    /// manifest.
    must_report: bool,
}

impl ObjectCollector<'_> {
    fn part(&mut self, part: &DocumentText) -> Result<(), LimitError> {
        let initial_count = self.counter.value_count;
        let document = match yaml::document(part.text, self.counter) {
            Ok(Some(document)) => document,
            Ok(None) => return Ok(()),
            Err(error) => {
                self.counter.value_count = initial_count;
                if error.cause == ParseErrorKind::Limit(LimitError::Values) {
                    return Err(LimitError::Values);
                }
                // This leaves no copies for the other files, so the user must learn which file took
                // them.
                self.must_report |= error.cause == ParseErrorKind::Limit(LimitError::Copies);
                return self.fail(part.lines_before + error.line, &error.cause.to_string());
            }
        };
        let shape = DocumentShape::of(&document.value);
        if matches!(shape, DocumentShape::Other) {
            self.counter.value_count = initial_count;
        } else {
            self.must_report = true;
            let item_lines: Vec<_> = document
                .item_lines
                .iter()
                .map(|line| part.lines_before + line)
                .collect();
            self.add(
                shape,
                document.value,
                part.lines_before + document.line,
                &item_lines,
            )?;
        }
        match document.dropped_line {
            Some(line) => self.fail(
                part.lines_before + line,
                &ParseErrorKind::AfterEnd.to_string(),
            ),
            None => Ok(()),
        }
    }

    fn add(
        &mut self,
        shape: DocumentShape,
        value: Value,
        line: usize,
        item_lines: &[usize],
    ) -> Result<(), LimitError> {
        match shape {
            DocumentShape::Object => {
                self.manifests.objects.push(Object {
                    value,
                    source: self.source(line),
                });
                Ok(())
            }
            DocumentShape::List => self.add_items(value, line, item_lines),
            DocumentShape::Faulty(message) => self.fail(line, message),
            DocumentShape::Other if value.is_null() => Ok(()),
            DocumentShape::Other => {
                self.fail(line, "this item of a list needs an apiVersion and a kind")
            }
        }
    }

    fn add_items(
        &mut self,
        mut list: Value,
        line: usize,
        item_lines: &[usize],
    ) -> Result<(), LimitError> {
        let items = match list["items"].take() {
            Value::Array(items) => items,
            Value::Null => return Ok(()),
            _ => return self.fail(line, "the items of this list are not an array"),
        };
        let api_version = list["apiVersion"].as_str().unwrap_or_default();
        let list_kind = list["kind"].as_str().unwrap_or_default();
        let kind = list_kind.strip_suffix("List").unwrap_or_default();
        for (index, mut item) in items.into_iter().enumerate() {
            // The items of a typed list, such as a NamespaceList from the API server, leave their
            // type to the list.
            if !kind.is_empty()
                && let Some(fields) = item.as_object_mut()
            {
                for (key, text) in [("apiVersion", api_version), ("kind", kind)] {
                    if !fields.contains_key(key) {
                        self.counter.add_value(text)?;
                        fields.insert(key.into(), text.into());
                    }
                }
            }
            let line = item_lines.get(index).copied().unwrap_or(line);
            self.add(DocumentShape::of(&item), item, line, &[])?;
        }
        Ok(())
    }

    fn fail(&mut self, line: usize, message: &str) -> Result<(), LimitError> {
        self.counter.add_value(message)?;
        self.manifests.errors.push(Error {
            at: self.source(line),
            message: message.to_owned(),
        });
        Ok(())
    }

    fn source(&self, line: usize) -> Source {
        Source {
            file: Arc::clone(&self.file),
            line: Some(line),
        }
    }
}

#[derive(Clone, Copy)]
enum DocumentShape {
    Object,
    List,
    /// Meant as a manifest, but kubectl would refuse it for this reason.
    Faulty(&'static str),
    /// No manifest.
    Other,
}

impl DocumentShape {
    fn of(value: &Value) -> Self {
        match (value["apiVersion"].as_str(), value["kind"].as_str()) {
            // No cluster serves such a type, and it would pass for a kind that is not ours to
            // check.
            (Some(api_version), Some(kind)) if !api_version.is_ascii() || !kind.is_ascii() => {
                Self::Faulty(
                    "the apiVersion or kind has a character that is not ASCII, such as a \
                     no-break space: type it again",
                )
            }
            (Some(_), Some(kind)) if kind.ends_with("List") && value.get("items").is_some() => {
                Self::List
            }
            (Some(_), Some(_)) => Self::Object,
            (None, Some(_)) if value["metadata"].is_object() => {
                Self::Faulty("this object has no apiVersion")
            }
            (Some(_), None) if value["metadata"].is_object() => {
                Self::Faulty("this object has no kind")
            }
            _ if value[0]["apiVersion"].is_string() && value[0]["kind"].is_string() => {
                Self::Faulty(
                    "kubectl does not read a bare array: make these objects the items of a \
                     `kind: List`",
                )
            }
            _ => Self::Other,
        }
    }
}
