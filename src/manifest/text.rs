//! Reads a file of bounded size, and decodes it as UTF-8 or, after its byte order mark, UTF-16.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

/// The largest price list, token or CA file. A system's bundle of CAs has about 220 KiB.
const MAX_SMALL_FILE_MIB: u64 = 1;

pub const ENCODING_ERROR: &str = "the file is not valid UTF-8: save it as UTF-8";

pub struct DecodedText {
    /// Each invalid byte sequence is replaced with U+FFFD.
    pub text: String,
    /// The line of the first invalid byte sequence.
    pub invalid_line: Option<usize>,
}

/// The text of a file that is written by hand.
pub fn read_small_file(path: &Path) -> io::Result<String> {
    let DecodedText { text, invalid_line } = read_file(path, MAX_SMALL_FILE_MIB)?;
    match invalid_line {
        Some(line) => Err(io::Error::other(format!("line {line}: {ENCODING_ERROR}"))),
        None => Ok(text),
    }
}

pub fn read_file(path: &Path, max_mib: u64) -> io::Result<DecodedText> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len(), max_mib)?;
    read_stream(file, max_mib)
}

pub fn read_stream(input: impl Read, max_mib: u64) -> io::Result<DecodedText> {
    let mut bytes = Vec::new();
    input.take((max_mib << 20) + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64, max_mib)?;
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    let mut lines = (1..).zip(text.lines()).take_while(|_| has_errors);
    let invalid = lines.find(|(_, line)| line.contains(char::REPLACEMENT_CHARACTER));
    Ok(DecodedText {
        invalid_line: invalid.map(|(number, _)| number),
        text: text.into_owned(),
    })
}

fn check_size(byte_count: u64, max_mib: u64) -> io::Result<()> {
    if byte_count > max_mib << 20 {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {max_mib} MiB"
        )));
    }
    Ok(())
}
