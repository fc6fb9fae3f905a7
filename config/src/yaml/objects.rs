//! The objects in a file of manifests, however kubectl, jq or the API server wrapped them.

use serde::de::IgnoredAny;

use super::node::{Content, Entry, Node};
use crate::Position;

/// Adds the document, or its items if it is a list. Fails with the place of a List that has none.
pub(super) fn unwrap_lists(mut node: Node, objects: &mut Vec<Node>) -> Result<(), Position> {
    let label = |key| node.get(key).and_then(Node::as_text).unwrap_or_default();
    let (kind, api_version) = (label("kind").to_owned(), label("apiVersion").to_owned());
    let has_items = node
        .get("items")
        .is_some_and(|items| matches!(items.content, Content::List(_)));
    let item_kind = kind
        .strip_suffix("List")
        .filter(|rest| rest.is_empty() || has_items);
    let items = match (&mut node.content, item_kind) {
        (Content::List(items), _) => std::mem::take(items),
        (Content::Map(entries), Some(_)) => match entries
            .drain(..)
            .find(|entry| entry.key == "items")
            .map(|entry| entry.value.content)
        {
            Some(Content::List(items)) => items,
            Some(Content::Null) => Vec::new(),
            _ => return Err(node.position),
        },
        _ => {
            objects.push(node);
            return Ok(());
        }
    };
    for mut item in items {
        // The API server leaves the type off the items of a PodList.
        if let Some(kind) = item_kind.filter(|kind| !kind.is_empty()) {
            fill(&mut item, "kind", kind);
            fill(&mut item, "apiVersion", &api_version);
        }
        unwrap_lists(item, objects)?;
    }
    Ok(())
}

fn fill(node: &mut Node, key: &str, text: &str) {
    let (position, is_missing) = (node.position, node.get(key).is_none());
    if let (Content::Map(entries), true) = (&mut node.content, is_missing) {
        entries.push(Entry {
            key: key.into(),
            typed_key: None,
            key_position: position,
            value: Node {
                position,
                content: Content::Text(text.into()),
            },
        });
    }
}

/// Several JSON objects in a row, as `jq` writes them, as YAML documents. Also the line of each.
pub(super) fn json_stream(text: &str) -> Option<(String, Vec<u64>)> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut documents, mut lines, mut line, mut done) = (String::new(), Vec::new(), 1, 0);
    let breaks = |text: &str| text.matches('\n').count();
    while stream.next().transpose().ok()?.is_some() {
        let (space, rest) = text[done..stream.byte_offset()].split_once('{')?;
        let gap = breaks(space).max(usize::from(done > 0));
        documents += &format!("{}--- {}{{{rest}", "\n".repeat(gap), space.trim());
        lines.push(line + breaks(space) as u64);
        line += (breaks(space) + breaks(rest)) as u64;
        done = stream.byte_offset();
    }
    (lines.len() > 1).then_some((documents, lines))
}
