//! Cuts a file into documents before any YAML is parsed, as kubectl does.
//!
//! kubectl cuts at lines that start with `---`, and reads one document from each part. A YAML
//! parser would also go on after `...`, and so find objects that never reach the cluster.

use serde::de::IgnoredAny;

/// The text of one document.
pub struct DocumentText<'a> {
    pub text: &'a str,
    pub lines_before: usize,
}

pub struct DocumentSplitter<'a> {
    rest: &'a str,
    lines_before: usize,
    format: StreamFormat,
}

#[derive(PartialEq)]
enum StreamFormat {
    Unknown,
    Yaml,
    /// Objects that follow one another, as `jq` prints them.
    Json,
}

impl<'a> DocumentSplitter<'a> {
    pub fn of(text: &'a str) -> Self {
        Self {
            rest: text,
            lines_before: 0,
            format: StreamFormat::Unknown,
        }
    }

    fn take(&mut self, bytes: usize, lines: usize) -> DocumentText<'a> {
        let (text, rest) = self.rest.split_at(bytes);
        let part = DocumentText {
            text,
            lines_before: self.lines_before,
        };
        self.rest = rest;
        self.lines_before += lines;
        part
    }

    fn take_yaml(&mut self) -> DocumentText<'a> {
        let mut bytes = 0;
        let mut lines = 0;
        for line in self.rest.split_inclusive('\n') {
            if let Some(after) = line.strip_prefix("---") {
                let after = after.trim();
                if after.is_empty() || after.starts_with('#') {
                    let part = self.take(bytes, lines);
                    self.take(line.len(), 1);
                    return part;
                }
                // The next document starts on this very line.
                if lines > 0 {
                    break;
                }
            }
            bytes += line.len();
            lines += 1;
        }
        self.take(bytes, lines)
    }
}

impl<'a> Iterator for DocumentSplitter<'a> {
    type Item = DocumentText<'a>;

    fn next(&mut self) -> Option<DocumentText<'a>> {
        if self.rest.is_empty() {
            return None;
        }
        if self.format != StreamFormat::Yaml
            && let Some(start) = second_json_object(self.rest)
        {
            self.format = StreamFormat::Json;
            return Some(self.take(start, self.rest[..start].matches('\n').count()));
        }
        if self.format == StreamFormat::Json {
            return Some(self.take(self.rest.len(), 0));
        }
        self.format = StreamFormat::Yaml;
        Some(self.take_yaml())
    }
}

/// Where the second object starts, if `text` starts with two.
fn second_json_object(text: &str) -> Option<usize> {
    if !text.trim_ascii_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    stream.next()?.ok()?;
    let rest = text.get(stream.byte_offset()..)?.trim_ascii_start();
    if !rest.starts_with('{') {
        return None;
    }
    Some(text.len() - rest.len())
}
