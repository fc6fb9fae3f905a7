//! The one reader of files that people write: YAML or JSON, however their editor saved it.

mod decode;
mod node;

use std::io::Read;

use serde_saphyr::{Error, NonFiniteFloatPolicy, Spanned};

pub use self::node::Node;
use crate::{Position, Problems};

/// The largest file that is read.
pub const MAX_FILE_BYTES: usize = 64 << 20;
/// The deepest nesting in a file.
pub const MAX_DEPTH: usize = 128;
/// The most keys and values in a file. Each takes about a hundred bytes once read.
const MAX_VALUES: usize = 4_000_000;
/// The most values, those that aliases repeat included, that aliases may add to a file.
pub const MAX_ALIASED_VALUES: usize = 500_000;

/// Reads at most [`MAX_FILE_BYTES`], and one more byte so that [`documents`] can refuse the rest.
pub fn read_bounded(reader: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The documents of a file, without the empty ones. `file` is only for messages.
pub fn documents(file: &str, bytes: &[u8]) -> Result<Vec<Node>, Problems> {
    let text = text(bytes).map_err(|(at, cause)| Problems::of_file(file, at, cause))?;
    // The parser takes several kilobytes of stack for each level, more than a worker may have left.
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(64 << 20)
            .spawn_scoped(scope, || parse(file, &text))
            .map_err(|error| Problems::of_file(file, None, error))?
            .join()
            .unwrap_or_else(|_| Err(Problems::of_file(file, None, "the YAML parser failed")))
    })
}

fn parse(file: &str, text: &str) -> Result<Vec<Node>, Problems> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        strict_indentation: false,
        // kubectl reads `defaultMode: 0644` as octal.
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        // The file's size already bounds whatever is not repeated by an alias.
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: MAX_VALUES,
            max_aliases: MAX_ALIASED_VALUES,
            max_anchors: MAX_ALIASED_VALUES,
            max_merge_keys: MAX_ALIASED_VALUES,
            max_total_scalar_bytes: 2 * MAX_FILE_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let parsed: Vec<Spanned<node::Parsed>> =
        serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
            let at = error.location().map(position);
            let hint = at.and_then(|at| no_break_space(text, at));
            Problems::of_file(file, at, describe(&error) + &hint.unwrap_or_default())
        })?;
    Ok(parsed
        .into_iter()
        .map(|document| Node::new(document, text))
        .filter(|document| !document.is_null())
        .collect())
}

fn position(location: serde_saphyr::Location) -> Position {
    Position {
        line: location.line(),
        column: location.column(),
    }
}

/// Text copied from a web page can hold these. They look like spaces, and the parser trips a little later.
fn no_break_space(text: &str, error: Position) -> Option<String> {
    let (line, _) = (1..=error.line)
        .zip(text.lines())
        .filter(|(number, line)| number + 1 >= error.line && line.contains('\u{A0}'))
        .last()?;
    Some(format!(
        "; line {line} has a no-break space, which YAML does not take for a space"
    ))
}

fn describe(error: &Error) -> String {
    use serde_saphyr::budget::BudgetBreach;
    match error {
        Error::AliasError { error, .. } => describe(error),
        Error::DuplicateMappingKey { key: Some(key), .. } => {
            format!("the key {key:?} appears twice; keep one, or put `---` between documents")
        }
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => format!("nested more than {MAX_DEPTH} levels deep"),
        Error::AliasReplayLimitExceeded { .. }
        | Error::Budget {
            breach: BudgetBreach::RecordedAnchorEvents { .. },
            ..
        } => {
            format!("aliases expand to more than {MAX_ALIASED_VALUES} values")
        }
        Error::Budget {
            breach: BudgetBreach::Nodes { .. },
            ..
        } => {
            format!("more than {MAX_VALUES} keys and values; split the file")
        }
        Error::Budget { breach, .. } => format!("the file is too large to read ({breach:?})"),
        other => {
            let text = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let cause = text.split(" at line ").next().unwrap_or(&text);
            if cause.contains("anchor") || cause.contains("alias") {
                format!("not valid YAML: {cause}; if you meant a wildcard, quote it: \"*\"")
            } else {
                format!("not valid YAML: {cause}")
            }
        }
    }
}

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark.
pub fn text(bytes: &[u8]) -> Result<String, (Option<Position>, String)> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err((None, format!("larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units)
            .ok()
            .filter(|_| odd.is_empty())
            .ok_or((None, "not valid UTF-16; save it as UTF-8".to_owned()))
    };
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let valid = String::from_utf8_lossy(&bytes[..error.utf8_error().valid_up_to()]);
            let position = Position {
                line: valid.split('\n').count() as u64,
                column: valid.chars().rev().take_while(|c| *c != '\n').count() as u64 + 1,
            };
            (Some(position), "not valid UTF-8; save it as UTF-8".into())
        })?,
    };
    // Files joined with `cat` carry a mark at the start of each part.
    Ok(text
        .trim_start_matches('\u{FEFF}')
        .replace("\n\u{FEFF}", "\n"))
}
