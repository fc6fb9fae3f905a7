//! Builds documents from the parser's events: types, aliases, merges, repeated keys and limits.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::MAX_DEPTH;
use super::node::{Content, Entry, Node};
use super::scalar::Scalar;
use crate::{ByteSize, Position};

/// The most keys and values in a file. Each takes about a hundred bytes once read.
const MAX_VALUES: usize = 4_000_000;
/// The most values, those that aliases repeat included, that aliases may add to a file.
const MAX_ALIASED_VALUES: usize = 500_000;

/// An error or a note.
pub(super) type Remark = (Position, String);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// A repeated key is an error, and a map's own keys win over merged ones.
    Strict,
    /// The last value of a key wins, whether it was written or merged.
    Kubectl,
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    dialect: Dialect,
    anchors: HashMap<usize, Node>,
    values: usize,
    /// What anchors and aliases have copied.
    copied: Size,
    notes: Vec<Remark>,
}

#[derive(Default)]
struct Size {
    values: usize,
    bytes: usize,
    most_bytes: usize,
}

/// The documents that are not empty, and a note for each repeated key.
/// Aliases may add `most_aliased_bytes` of text, and one value for every eight of those.
pub(super) fn parse(
    text: &str,
    dialect: Dialect,
    most_aliased_bytes: usize,
) -> Result<(Vec<Node>, Vec<Remark>), Remark> {
    let mut builder = Builder {
        text,
        parser: Parser::new_from_str(text),
        dialect,
        anchors: HashMap::new(),
        values: 0,
        copied: Size {
            most_bytes: most_aliased_bytes,
            ..Size::default()
        },
        notes: Vec::new(),
    };
    let mut documents = Vec::new();
    while let Some(document) = builder.node(0)? {
        documents.extend((!document.is_null()).then_some(document));
    }
    Ok((documents, builder.notes))
}

impl Builder<'_> {
    /// The next value, or `None` at the end of a list, a map or the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Remark> {
        while let Some(event) = self.parser.next() {
            let (event, span) = event.map_err(|error| describe(&error, self.text))?;
            let (position, anchor) = (position(&span.start), event.anchor_id());
            let here = |message| (position, message);
            self.values += usize::from(event.is_node());
            if self.values > MAX_VALUES {
                let message = format!("more than {MAX_VALUES} keys and values; split the file");
                return Err(here(message));
            }
            let content = match event {
                Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == MAX_DEPTH => {
                    return Err(here(too_deep()));
                }
                Event::SequenceStart { .. } => {
                    let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                    Content::List(items.collect::<Result<_, _>>()?)
                }
                Event::MappingStart { .. } => Content::Map(self.entries(depth + 1)?),
                Event::Scalar {
                    value, style, tag, ..
                } => self
                    .scalar(value.into_owned(), style, tag.as_deref())
                    .map_err(here)?,
                Event::Alias { anchor_id, .. } => {
                    let Some(anchored) = self.anchors.get(&anchor_id) else {
                        return Err(here("an alias can't stand inside its own anchor".into()));
                    };
                    self.copied.add(anchored, depth).map_err(here)?;
                    anchored.content.clone()
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ => continue,
            };
            let node = Node { position, content };
            if let Some(anchor) = anchor {
                self.copied.add(&node, depth).map_err(here)?;
                self.anchors.insert(anchor, node.clone());
            }
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn scalar(
        &self,
        text: String,
        style: ScalarStyle,
        tag: Option<&Tag>,
    ) -> Result<Content, String> {
        let is_plain = matches!(style, ScalarStyle::Plain { .. });
        let scalar = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
            None if is_plain && text == "<<" => return Ok(Content::MergeKey),
            None if is_plain => Scalar::of(&text),
            Some(Some(name)) if ["null", "bool", "int", "float"].contains(&&*name) => {
                Scalar::of(&text)
            }
            Some(Some(name)) if name == "binary" => {
                let bytes = BASE64_STANDARD.decode(text.replace(char::is_whitespace, ""));
                let bytes = bytes.map_err(|_| "a `!!binary` value must be base64")?;
                return Ok(Content::Text(String::from_utf8_lossy(&bytes).into()));
            }
            _ => Scalar::Text,
        };
        Ok(match scalar {
            Scalar::Null => Content::Null,
            Scalar::Text => Content::Text(text),
            Scalar::Float(number) if !number.is_finite() && self.dialect == Dialect::Kubectl => {
                return Err(format!("JSON has no number {text}; quote it"));
            }
            value => Content::Typed {
                value,
                spelling: text,
            },
        })
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Remark> {
        // Each entry has a flag that says whether it came from a merge.
        let mut written = Vec::new();
        while let Some(key) = self.node(depth)? {
            let Some(value) = self.node(depth)? else {
                break;
            };
            if matches!(key.content, Content::MergeKey) {
                let merged = merged(value, self.dialect)?;
                written.extend(merged.into_iter().map(|entry| (entry, true)));
            } else {
                written.push((entry(key, value)?, false));
            }
        }
        let mut indexes = HashMap::new();
        let mut kept: Vec<(Entry, bool)> = Vec::with_capacity(written.len());
        for (entry, is_merged) in written {
            let key = match self.dialect {
                Dialect::Strict => &entry.key,
                Dialect::Kubectl => entry.json_key(),
            };
            let index = *indexes.entry(key.to_owned()).or_insert(kept.len());
            let Some(earlier) = kept.get_mut(index) else {
                kept.push((entry, is_merged));
                continue;
            };
            let repeated = |remedy| {
                let message = format!("the key {key:?} appears twice; {remedy}");
                (entry.key_position, message)
            };
            match (self.dialect, is_merged || earlier.1) {
                (Dialect::Strict, false) => {
                    return Err(repeated("keep one, or put `---` between documents"));
                }
                (Dialect::Strict, true) if is_merged => continue,
                (Dialect::Kubectl, false) => {
                    self.notes
                        .push(repeated("as with kubectl, the last counts"));
                }
                _ => {}
            }
            *earlier = (entry, is_merged);
        }
        Ok(kept.into_iter().map(|(entry, _)| entry).collect())
    }
}

fn entry(key: Node, value: Node) -> Result<Entry, Remark> {
    let (spelling, typed_key) = match key.content {
        Content::Text(text) => (text, None),
        Content::Typed { value, spelling } => (spelling, value.to_key()),
        _ => {
            let message = "a key must be text; quote it, or render the template first";
            return Err((key.position, message.into()));
        }
    };
    Ok(Entry {
        key: spelling,
        typed_key,
        key_position: key.position,
        value,
    })
}

/// The entries that `<<` brings, in an order in which the first of several maps wins.
fn merged(value: Node, dialect: Dialect) -> Result<Vec<Entry>, Remark> {
    let mut maps = match value.content {
        Content::List(maps) => maps,
        _ => vec![value],
    };
    if dialect == Dialect::Kubectl {
        maps.reverse();
    }
    let mut merged = Vec::new();
    for map in maps {
        match map.content {
            Content::Map(entries) => merged.extend(entries),
            Content::Null if dialect == Dialect::Strict => {}
            _ => return Err((map.position, "`<<` needs a map, or a list of maps".into())),
        }
    }
    Ok(merged)
}

impl Size {
    /// Counts a copy of `node` that is to stand `depth` levels deep.
    fn add(&mut self, node: &Node, depth: usize) -> Result<(), String> {
        self.values += 1;
        self.bytes += node.as_text().map_or(0, str::len);
        let most_values = MAX_ALIASED_VALUES.min(self.most_bytes / 8);
        if self.values > most_values || self.bytes > self.most_bytes {
            return Err(format!(
                "aliases expand to more than {most_values} values or {}B",
                ByteSize(self.most_bytes)
            ));
        }
        match &node.content {
            Content::List(_) | Content::Map(_) if depth == MAX_DEPTH => Err(too_deep()),
            Content::List(items) => items.iter().try_for_each(|item| self.add(item, depth + 1)),
            Content::Map(entries) => entries.iter().try_for_each(|entry| {
                self.bytes += entry.key.len();
                self.add(&entry.value, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}

fn too_deep() -> String {
    format!("nested more than {MAX_DEPTH} levels deep")
}

fn position(marker: &Marker) -> Position {
    Position::new(marker.line() as u64, marker.col() as u64 + 1)
}

fn describe(error: &ScanError, text: &str) -> Remark {
    use ErrorKind::*;
    let at = position(error.marker());
    let lines = || (1..).zip(text.lines());
    let hint = match error.kind() {
        RecursionLimitExceeded => return (at, too_deep()),
        // The parser points at the value that the tab ends, which is on an earlier line.
        TabNotAllowed | TabInBlockIndentation | TabInIndentation | TabInPlainScalar => {
            let mut later = lines().skip_while(|(line, _)| *line < at.line);
            let tab = later.find_map(|(line, text)| {
                let (spaces, _) = text.split_once('\t')?;
                let column = spaces.len() as u64 + 1;
                let indents = spaces.chars().all(|c| c == ' ');
                indents.then_some(Position::new(line, column))
            });
            let message = "not valid YAML: a tab can't indent a line; use spaces";
            return (tab.unwrap_or(at), message.into());
        }
        UnknownAnchor | MissingAnchorOrAliasName => {
            Some("; if you meant a wildcard, quote it: \"*\"".to_owned())
        }
        // Text copied from a web page can hold these, and the parser trips a little after one.
        _ => lines()
            .filter(|(line, text)| (*line..=line + 1).contains(&at.line) && text.contains('\u{A0}'))
            .last()
            .map(|(line, _)| {
                format!("; line {line} has a no-break space, which YAML does not take for a space")
            }),
    };
    let hint = hint.unwrap_or_default();
    (at, format!("not valid YAML: {}{hint}", error.info()))
}
