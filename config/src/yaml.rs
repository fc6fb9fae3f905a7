//! The one reader of files that people write: YAML or JSON, however their editor saved it.

mod decode;
mod helm;
mod node;
mod objects;
mod parse;
mod scalar;

use std::io::Read;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

pub use self::node::Node;
use self::parse::Dialect;
use crate::{Position, Problem, Problems};

/// The largest file that is read.
pub const MAX_FILE_BYTES: usize = 64 << 20;
/// The deepest nesting in a file.
pub const MAX_DEPTH: usize = 128;

/// Reads at most [`MAX_FILE_BYTES`], and one more byte so that [`documents`] can refuse the rest.
pub fn read_bounded(reader: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    reader
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The documents of a file, without the empty ones. `file` is only for messages.
pub fn documents(file: &str, bytes: &[u8]) -> Result<Vec<Node>, Problems> {
    documents_within(file, bytes, MAX_FILE_BYTES)
}

/// The documents of a file whose aliases may add no more than so many bytes.
pub(crate) fn documents_within(
    file: &str,
    bytes: &[u8],
    most_aliased_bytes: usize,
) -> Result<Vec<Node>, Problems> {
    Ok(read(file, bytes, Dialect::Strict, most_aliased_bytes)?.0)
}

/// The objects of a file as kubectl reads them, those in Lists too, and a note for each key that appears twice.
pub fn manifests(file: &str, bytes: &[u8]) -> Result<(Vec<Node>, Vec<Problem>), Problems> {
    let stream = text(bytes).ok().as_deref().and_then(objects::json_stream);
    let bytes = stream.as_ref().map_or(bytes, |(text, _)| text.as_bytes());
    let (mut documents, notes) = read(file, bytes, Dialect::Kubectl, MAX_FILE_BYTES)?;
    let lines = stream.iter().flat_map(|(_, lines)| lines);
    for (document, &line) in documents.iter_mut().zip(lines) {
        document.position = Position::new(line, 1);
    }
    Ok((objects_in(file, documents)?, notes))
}

/// The documents, with each List replaced by its items.
pub(crate) fn objects_in(
    file: &str,
    documents: impl IntoIterator<Item = Node>,
) -> Result<Vec<Node>, Problems> {
    let mut found = Vec::new();
    for document in documents {
        objects::unwrap_lists(document, &mut found)
            .map_err(|at| Problems::of_file(file, Some(at), "a List needs a list of `items`"))?;
    }
    Ok(found)
}

fn read(
    file: &str,
    bytes: &[u8],
    dialect: Dialect,
    most_aliased_bytes: usize,
) -> Result<(Vec<Node>, Vec<Problem>), Problems> {
    let text = text(bytes).map_err(|(at, cause)| Problems::of_file(file, at, cause))?;
    let located = |(at, message)| Problems::of_file(file, Some(at), message);
    let (documents, notes) = parse::parse(&text, dialect, most_aliased_bytes).map_err(located)?;
    let notes = notes.into_iter().flat_map(|note| located(note).0);
    Ok((documents, notes.collect()))
}

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark.
pub fn text(bytes: &[u8]) -> Result<String, (Option<Position>, String)> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err((None, format!("larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    // Without a mark, the zero byte of the first character gives UTF-16 away.
    let encoding = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => UTF_16LE,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let Some(text) = encoding.decode_without_bom_handling_and_without_replacement(bytes) else {
        if encoding != UTF_8 {
            return Err((None, "not valid UTF-16; save it as UTF-8".into()));
        }
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let column = valid.chars().rev().take_while(|c| *c != '\n').count() as u64 + 1;
        let position = Position::new(valid.split('\n').count() as u64, column);
        return Err((Some(position), "not valid UTF-8; save it as UTF-8".into()));
    };
    // Files joined with `cat` carry a mark at the start of each part.
    Ok(text
        .trim_start_matches('\u{FEFF}')
        .replace("\n\u{FEFF}", "\n"))
}
