//! What an owner is told about one object.

use admission_gateway_backends::ownership::ObjectId;

use super::trust::Claim;
use crate::record::CallRecord;
use crate::text::is_terminal_control;

/// The `reportingController` of Events and notifications.
pub(super) const REPORTER: &str = "admission-gateway";
/// A text this long takes some seventy Events, and the rest of a longer one is left out.
const MAX_TEXT_BYTES: usize = 64 << 10;
/// Leaves half of a note for the text, however long the object's name.
const MAX_LABEL_BYTES: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Warning,
    Denied,
}

impl Reason {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Warning => "AdmissionWarning",
            Self::Denied => "AdmissionDenied",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Backend,
    Probe,
}

pub(super) struct Notice {
    pub(super) to: Claim,
    pub(super) object: ObjectId,
    pub(super) reason: Reason,
    /// Whether it is about what a controller made for the object, which its deployer never sees.
    pub(super) is_about_pod: bool,
    text: String,
}

/// The denial and the warnings that the client got from this call, at their full length.
pub(super) fn messages(call: &CallRecord) -> impl Iterator<Item = (Reason, String)> {
    let CallRecord {
        backend, message, ..
    } = call;
    let subject = if call.template { "Pod template: " } else { "" };
    let refusal = call.effect.refuses().then(|| match call.cause {
        Some(_) => format!("{subject}denied because the call to {backend} failed: {message}"),
        None => format!("{subject}denied by {backend}: {message}"),
    });
    let refusal = refusal.map(|text| (Reason::Denied, text)).into_iter();
    refusal.chain(
        call.warnings
            .iter()
            .map(|text| (Reason::Warning, text.to_string())),
    )
}

impl Notice {
    pub(super) fn new(to: Claim, object: ObjectId, reason: Reason, text: &str) -> Self {
        let kept = text.floor_char_boundary(MAX_TEXT_BYTES);
        let cut = match text.len() - kept {
            0 => String::new(),
            rest => format!(" [{rest} more bytes left out]"),
        };
        Self {
            to,
            object,
            reason,
            is_about_pod: false,
            text: one_line(&text[..kept]) + &cut,
        }
    }

    /// Equal for notices that would read the same to the same owner.
    pub(super) fn key(&self) -> blake3::Hash {
        let (owner, object, reason) = (&self.to.owner, &self.object, self.reason);
        let all = format!(
            "{owner}\0{}\0{object}\0{reason:?}\0{}",
            object.group, self.text
        );
        blake3::hash(all.as_bytes())
    }

    pub(super) fn size(&self) -> usize {
        let id = &self.object;
        let texts = [&id.group, &id.kind, &id.namespace, &id.name, &self.text];
        texts.into_iter().map(String::len).sum()
    }

    /// The whole text in pieces of at most `limit` bytes, each of which names the object.
    pub(super) fn parts(&self, limit: usize) -> Vec<String> {
        let mut label = one_line(&self.object.to_string());
        label.truncate(label.floor_char_boundary(MAX_LABEL_BYTES));
        let whole = match self.text.strip_prefix(&label) {
            Some(rest) if rest.starts_with([' ', ':']) => self.text.clone(),
            _ => format!("{label}: {}", self.text),
        };
        if whole.len() <= limit {
            return vec![whole];
        }
        let room = limit - label.len() - " (999/999): ".len();
        let (mut pieces, mut rest) = (Vec::new(), self.text.as_str());
        while !rest.is_empty() {
            let mut end = rest.floor_char_boundary(room);
            if end < rest.len()
                && let Some(space) = rest[..end].rfind(' ').filter(|at| *at > room / 2)
            {
                end = space + 1;
            }
            let (piece, after) = rest.split_at(end);
            pieces.push(piece);
            rest = after;
        }
        let total = pieces.len();
        let numbered = |(piece, number)| format!("{label} ({number}/{total}): {piece}");
        pieces.into_iter().zip(1..).map(numbered).collect()
    }
}

/// `flux events` prints a note as it is, so it must hold no control characters.
fn one_line(text: &str) -> String {
    text.replace(is_terminal_control, " ")
}

#[cfg(test)]
mod tests {
    use admission_gateway_backends::ownership::{Owner, Tool};

    use super::*;

    fn notice(name: &str, text: &str) -> Notice {
        let to = Claim {
            owner: Owner {
                tool: Tool::FluxKustomize,
                namespace: "t".into(),
                name: "apps".into(),
            },
            needs_inventory: false,
            account_namespace: None,
        };
        let object = ObjectId {
            group: String::new(),
            kind: "Pod".into(),
            namespace: "t".into(),
            name: name.into(),
        };
        Notice::new(to, object, Reason::Warning, text)
    }

    #[test]
    fn parts_fit_their_limit_and_add_up_to_the_text() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let name = "é".repeat(random.usize(1..400));
            let letters = ['a', 'é', '語', '🦀', ' '];
            let (length, kinds) = (random.usize(1..3000), random.usize(1..=letters.len()));
            let text: String = (0..length)
                .map(|_| letters[random.usize(..kinds)])
                .collect();
            let parts = notice(&name, &text).parts(1024);
            assert!(
                parts
                    .iter()
                    .all(|p| p.len() <= 1024 && p.starts_with("Pod/é"))
            );
            let pieces = parts.iter().map(|part| part.split_once(": ").unwrap().1);
            assert_eq!(pieces.collect::<String>(), text);
        }
    }

    #[test]
    fn a_note_names_the_object_once_and_stays_on_one_line() {
        let note = |name, text| notice(name, text).parts(1024).concat();
        assert_eq!(note("a", "Pod/a in t is odd"), "Pod/a in t is odd");
        assert_eq!(note("a", "Pod/a in two"), "Pod/a in t: Pod/a in two");
        assert_eq!(note("a\n", "b\u{1b}[2J\u{202e}"), "Pod/a  in t: b [2J ");
    }

    #[test]
    fn an_endless_text_says_how_much_was_left_out() {
        let parts = notice("a", &"x".repeat(MAX_TEXT_BYTES + 7)).parts(1024);
        assert!(parts.last().unwrap().ends_with("x [7 more bytes left out]"));
    }
}
