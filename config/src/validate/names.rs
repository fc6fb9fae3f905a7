//! Kubernetes' rules for names.

/// Of most objects, in bytes.
pub const LONGEST_NAME: usize = 253;

/// Letters and digits, with `.`, `_` or `-` between them.
pub(super) fn is_name(text: &str, longest: usize) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "._-".contains(c))
}

/// Whether the text can be the name of a namespace or a Service.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_name(text)
}

/// Whether it can be the name of most other objects. Unlike DNS, Kubernetes limits only the whole.
pub fn is_dns_name(text: &str) -> bool {
    text.len() <= LONGEST_NAME
        && text.split('.').all(|part| is_name(part, LONGEST_NAME))
        && !text.contains(|c: char| c.is_ascii_uppercase() || c == '_')
}

/// The form of a label's key: a name with an optional DNS prefix.
pub(super) fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_name(prefix) && is_name(name, 63),
        None => is_name(text, 63),
    }
}
