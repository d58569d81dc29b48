//! Limits on the size, the aliases and the nesting of all the files of one run.
//!
//! Size is counted in values, since the seven bytes of `- a: 1` take a hundred times as many once
//! parsed, and a few lines of aliases can stand for billions of values.

use serde_json::Value;

/// The most keys, scalars, lists, maps and errors that are kept. 5,000 Nodes as kubectl prints them,
/// each with its 50 images, have about half as many.
pub const MAX_VALUES: usize = 6_000_000;

/// The most values that anchors and aliases may copy. Discarded copies count too, since they took
/// time.
const MAX_COPIED_VALUES: usize = 1_000_000;

/// Text counts as one more value for each this many bytes.
const BYTES_PER_VALUE: usize = 64;

/// The deepest nesting. The schemas in large CRDs, the deepest manifests there are, reach about 40.
const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum LimitError {
    #[error(
        "the files hold more than the limit of {MAX_VALUES} values, so the rest of this one was \
         not read: pass fewer or smaller objects"
    )]
    Values,
    #[error("aliases expand past the limit of {MAX_COPIED_VALUES} values in all files together")]
    Copies,
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    Depth,
}

/// The values that have been counted so far.
#[derive(Default)]
pub struct InputCounter {
    /// A caller that discards a document restores this.
    pub value_count: usize,
    copied_count: usize,
}

impl InputCounter {
    /// Counts one value that holds `text`.
    pub fn add_value(&mut self, text: &str) -> Result<(), LimitError> {
        self.value_count += 1 + text.len() / BYTES_PER_VALUE;
        if self.value_count > MAX_VALUES {
            return Err(LimitError::Values);
        }
        Ok(())
    }

    /// Counts a copy of `value` that is inserted at `depth`.
    pub fn add_copy(&mut self, value: &Value, depth: usize) -> Result<(), LimitError> {
        check_depth(depth)?;
        self.copied_count += 1 + value.as_str().map_or(0, str::len) / BYTES_PER_VALUE;
        if self.copied_count > MAX_COPIED_VALUES {
            return Err(LimitError::Copies);
        }
        for element in value.as_array().into_iter().flatten() {
            self.add_copy(element, depth + 1)?;
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            self.copied_count += key.len() / BYTES_PER_VALUE;
            self.add_copy(field, depth + 1)?;
        }
        Ok(())
    }
}

pub fn check_depth(depth: usize) -> Result<(), LimitError> {
    if depth > MAX_DEPTH {
        return Err(LimitError::Depth);
    }
    Ok(())
}
