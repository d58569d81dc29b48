//! Builds JSON values from the events of a YAML parser, in bounded depth and size.
//!
//! Working on events, not through serde, keeps the line of each item of a list, and leaves the
//! meaning of scalars and merges to us, so that it can be kubectl's.

use std::{borrow::Cow, collections::HashMap};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag, options,
};

use super::{
    limits::{self, InputCounter, LimitError},
    scalar,
};
use crate::input::is_invisible;

pub struct Document {
    pub value: Value,
    pub line: usize,
    /// Where each element of the top-level `items` starts.
    pub item_lines: Vec<usize>,
    /// Where a second document starts, which kubectl would drop.
    pub dropped_line: Option<usize>,
}

pub struct ParseError {
    pub line: usize,
    pub cause: ParseErrorKind,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseErrorKind {
    #[error("syntax error: {0}")]
    Syntax(String),
    #[error(
        "syntax error: this line has a no-break space or an invisible character (U+{:04X}): \
         remove it, or replace it with an ordinary space",
        u32::from(*.0)
    )]
    UnicodeSpace(char),
    #[error("kubectl does not read directives such as `%YAML` and `%TAG`: remove this line")]
    Directive,
    #[error(
        "kubectl does not read past the end of a document: separate objects with `---`, not `...`, \
         and end lines with LF or CRLF"
    )]
    AfterEnd,
    #[error(transparent)]
    Limit(LimitError),
    #[error("{0}")]
    Value(String),
}

impl From<ScanError> for ParseError {
    fn from(error: ScanError) -> Self {
        let cause = match error.kind() {
            ErrorKind::DirectiveDisallowed => ParseErrorKind::Directive,
            _ => ParseErrorKind::Syntax(error.info()),
        };
        Self {
            line: error.marker().line(),
            cause,
        }
    }
}

/// The one document in `text`, unless that holds only comments.
pub fn document(text: &str, counter: &mut InputCounter) -> Result<Option<Document>, ParseError> {
    let mut builder = ValueBuilder {
        parser: parser(text),
        counter,
        anchors: HashMap::new(),
        item_lines: Vec::new(),
    };
    let document = match builder.document() {
        Ok(Some(document)) => document,
        Ok(None) => return Ok(None),
        Err(
            error @ ParseError {
                cause: ParseErrorKind::Syntax(_),
                ..
            },
        ) => return Err(find_unicode_separator(text).unwrap_or(error)),
        Err(error) => return Err(error),
    };
    // The parser passes over a `...` that comes first.
    if text
        .lines()
        .take(document.line.saturating_sub(1))
        .any(|line| line.starts_with("..."))
        && !document.value.is_null()
    {
        return Err(ParseError {
            line: document.line,
            cause: ParseErrorKind::AfterEnd,
        });
    }
    // With a no-break space after every colon, a whole manifest is one string.
    if document.value.is_string()
        && let Some(error) = find_unicode_separator(text)
    {
        return Err(error);
    }
    Ok(Some(document))
}

/// The first scalar in `text`, with its quotes and escapes undone.
pub fn first_scalar(text: &str) -> Option<Cow<'_, str>> {
    for (event, _) in parser(text).map_while(Result::ok) {
        if let Event::Scalar(scalar, ..) = event {
            return Some(scalar);
        }
    }
    None
}

fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let options = options! {
        emit_comments: false, block_scalar_eof_without_line_feed: true, disallow_directives: true
    };
    Parser::new_from_str_with_options(text, options)
}

/// Whether YAML takes `character` for a letter, though it shows as a space or as nothing.
fn is_unicode_space(character: char) -> bool {
    !character.is_ascii() && (character.is_whitespace() || is_invisible(character))
}

/// The first Unicode space in the indentation of a line, or right after its first colon.
fn find_unicode_separator(text: &str) -> Option<ParseError> {
    (1..).zip(text.lines()).find_map(|(line, content)| {
        let content = content.trim_start_matches([' ', '-']).split('#').next()?;
        let mut starts = content
            .splitn(2, ':')
            .filter_map(|part| part.chars().next());
        let cause = ParseErrorKind::UnicodeSpace(starts.find(|it| is_unicode_space(*it))?);
        Some(ParseError { line, cause })
    })
}

struct ValueBuilder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    counter: &'a mut InputCounter,
    anchors: HashMap<usize, Value>,
    item_lines: Vec<usize>,
}

/// An event and its line.
type Located<'a> = (Event<'a>, usize);

impl<'a> ValueBuilder<'a> {
    fn next(&mut self) -> Result<Located<'a>, ParseError> {
        let next = self.parser.next_event().transpose()?;
        Ok(next.map_or((Event::StreamEnd, 0), |(event, span)| {
            (event, span.start.line())
        }))
    }

    fn document(&mut self) -> Result<Option<Document>, ParseError> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(None),
                (Event::DocumentStart(..), _) => break,
                _ => {}
            }
        }
        let first = self.next()?;
        let line = first.1;
        let value = self.node(first, 0, false)?;
        // Text that belongs nowhere shows only when the document has to end.
        self.next()?;
        let dropped_line = match self.next()? {
            (Event::StreamEnd, _) => None,
            (_, line) => Some(line),
        };
        Ok(Some(Document {
            value,
            line,
            item_lines: std::mem::take(&mut self.item_lines),
            dropped_line,
        }))
    }

    fn node(
        &mut self,
        (event, line): Located<'a>,
        depth: usize,
        is_items: bool,
    ) -> Result<Value, ParseError> {
        limits::check_depth(depth).map_err(past_limit(line))?;
        let text = event.scalar().map_or("", |(text, _)| text);
        self.counter.add_value(text).map_err(past_limit(line))?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (scalar(&text, style, tag.as_deref(), line)?, anchor)
            }
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth, is_items)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth)?, anchor),
            Event::Alias(anchor) => {
                let value = self
                    .anchors
                    .get(&anchor)
                    .ok_or_else(|| value_error(line, "this alias is inside its own anchor"))?;
                self.counter
                    .add_copy(value, depth)
                    .map_err(past_limit(line))?;
                return Ok(value.clone());
            }
            _ => return Err(value_error(line, "syntax error: a value is missing")),
        };
        // The parser numbers anchors from 1.
        if anchor != 0 {
            self.counter
                .add_copy(&value, depth)
                .map_err(past_limit(line))?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize, is_items: bool) -> Result<Value, ParseError> {
        let mut elements = Vec::new();
        loop {
            let next = self.next()?;
            if next.0 == Event::SequenceEnd {
                return Ok(Value::Array(elements));
            }
            if is_items {
                self.item_lines.push(next.1);
            }
            elements.push(self.node(next, depth + 1, false)?);
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, ParseError> {
        // What was merged in is kept apart, since a key may replace that but not one of its own
        // kind.
        let mut fields = Map::new();
        let mut merged = Map::new();
        loop {
            let next = self.next()?;
            let line = next.1;
            let is_merge = match &next.0 {
                Event::MappingEnd => break,
                event => event.scalar() == Some(("<<", ScalarStyle::Plain)),
            };
            // Indentation with Unicode spaces would silently become part of a key, at the wrong
            // level.
            if let Some((text, ScalarStyle::Plain)) = next.0.scalar()
                && let Some(first) = text.chars().next()
                && is_unicode_space(first)
            {
                return Err(ParseError {
                    line,
                    cause: ParseErrorKind::UnicodeSpace(first),
                });
            }
            let key = key(self.node(next, depth + 1, false)?, line)?;
            let next = self.next()?;
            let value = self.node(next, depth + 1, depth == 0 && key == "items")?;
            if is_merge {
                // In kubectl, unlike the YAML specification, a merge replaces the keys written
                // before it.
                for (key, value) in merge(value, line)? {
                    fields.remove(&key);
                    merged.insert(key, value);
                }
            } else if fields.get(&key).is_some_and(|earlier| *earlier != value) {
                // kubectl keeps the last, and Kustomize and Flux refuse the file, so neither value
                // is safe to assume.
                let fix = if depth == 0 {
                    "remove one, or put `---` between two objects"
                } else {
                    "remove one"
                };
                return Err(value_error(
                    line,
                    &format!("the key {key:?} appears twice, with different values: {fix}"),
                ));
            } else {
                fields.insert(key, value);
            }
        }
        if merged.is_empty() {
            return Ok(Value::Object(fields));
        }
        merged.extend(fields);
        Ok(Value::Object(merged))
    }
}

fn scalar(
    text: &str,
    style: ScalarStyle,
    tag: Option<&Tag>,
    line: usize,
) -> Result<Value, ParseError> {
    let is_text = match tag {
        Some(tag) => matches!(tag.core_suffix(), None | Some("str")),
        None => style != ScalarStyle::Plain,
    };
    if is_text {
        return Ok(text.into());
    }
    scalar::resolve(text).ok_or_else(|| {
        value_error(
            line,
            &format!("{text} is not a number that Kubernetes can store"),
        )
    })
}

fn key(key: Value, line: usize) -> Result<String, ParseError> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        Value::Object(_) => Err(value_error(
            line,
            "a key must be text; if `{{ … }}` is a template, render the file first",
        )),
        Value::Null | Value::Array(_) => Err(value_error(line, "a key must be text")),
    }
}

/// The fields that `<<` brings in. Of several maps, the first wins.
fn merge(value: Value, line: usize) -> Result<Map<String, Value>, ParseError> {
    let maps = if let Value::Array(maps) = value {
        maps
    } else {
        vec![value]
    };
    let mut fields = Map::new();
    for map in maps.into_iter().rev() {
        let Value::Object(map) = map else {
            return Err(value_error(line, "`<<` takes a map or a list of maps"));
        };
        fields.extend(map);
    }
    Ok(fields)
}

fn past_limit(line: usize) -> impl Fn(LimitError) -> ParseError {
    move |exceeded| ParseError {
        line,
        cause: ParseErrorKind::Limit(exceeded),
    }
}

fn value_error(line: usize, message: &str) -> ParseError {
    ParseError {
        line,
        cause: ParseErrorKind::Value(message.to_owned()),
    }
}
