//! Splitting a URL as Go does. The `url` crate follows browsers instead: it lowercases hosts,
//! drops default ports and resolves `..`, any of which would change a condition's answer.

use std::{collections::HashMap, net::Ipv6Addr};

/// Besides letters and digits, what each part may hold unescaped.
const PATH_PUNCTUATION: &[u8] = b"-_.~$&+,/:;=@";
const TOLERATED_IN_PATH: &[u8] = b"!'()*[]%";
const HOST_PUNCTUATION: &[u8] = b"-_.~!$&'()*+,;=:[]<>\"%";
const USER_PUNCTUATION: &[u8] = b"-_.~!$&'()*+,;=:%@";

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Url {
    pub(super) scheme: String,
    pub(super) host: String,
    pub(super) escaped_path: String,
    user: String,
    opaque: String,
    query: String,
    fragment: String,
}

impl Url {
    /// Kubernetes checks the text as a request target, which has no fragment, then parses it anew.
    pub(super) fn parse(text: &str) -> Option<Self> {
        Self::split(text, true)?;
        let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
        unescape(fragment)?;
        Some(Self {
            fragment: fragment.to_owned(),
            ..Self::split(text, false)?
        })
    }

    /// Whether the text is an absolute URL or an absolute path.
    pub(super) fn is_valid(text: &str) -> bool {
        Self::split(text, true).is_some()
    }

    fn split(text: &str, as_request: bool) -> Option<Self> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let is_scheme =
            |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic()) && only(name, b"+-.");
        let (scheme, rest) = text
            .split_once(':')
            .filter(|(name, _)| is_scheme(name))
            .unwrap_or(("", text));
        let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            query: query.to_owned(),
            ..Self::default()
        };
        if !path.starts_with('/') && text != "*" {
            url.opaque = path.to_owned();
            return (!scheme.is_empty()).then_some(url);
        }
        if let Some(rest) = path.strip_prefix("//")
            && (!scheme.is_empty() || !as_request && !rest.starts_with('/'))
        {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            unescape(user).filter(|_| only(user, USER_PUNCTUATION))?;
            (url.user, url.host) = (user.to_owned(), parse_host(host)?);
        }
        url.escaped_path = escape_path(path)?;
        Some(url)
    }

    pub(super) fn hostname_and_port(&self) -> (&str, &str) {
        let split = self.host.rsplit_once(':').filter(|(_, port)| is_port(port));
        let (name, port) = split.unwrap_or((&self.host, ""));
        let bare = name
            .strip_prefix('[')
            .and_then(|name| name.strip_suffix(']'));
        (bare.unwrap_or(name), port)
    }

    /// Malformed pairs are left out.
    pub(super) fn query(&self) -> HashMap<String, Vec<String>> {
        let decode = |text: &str| {
            Some(String::from_utf8_lossy(&unescape(&text.replace('+', " "))?).into_owned())
        };
        let mut values = HashMap::<_, Vec<_>>::new();
        for pair in self
            .query
            .split('&')
            .filter(|pair| !pair.is_empty() && !pair.contains(';'))
        {
            crate::meter::checkpoint();
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            if let (Some(key), Some(value)) = (decode(key), decode(value)) {
                values.entry(key).or_default().push(value);
            }
        }
        values
    }
}

fn parse_host(host: &str) -> Option<String> {
    let (unzoned, port) = match host.strip_prefix('[') {
        Some(rest) => {
            let (address, after) = rest.rsplit_once(']')?;
            let address = address.split("%25").next()?;
            address.parse::<Ipv6Addr>().ok()?;
            (
                address,
                if after.is_empty() {
                    after
                } else {
                    after.strip_prefix(':')?
                },
            )
        }
        None if host.contains('[') => return None,
        None => (host, host.rsplit_once(':').map_or("", |(_, port)| port)),
    };
    // An escape may stand for a percent sign or for part of a non-ASCII character, and nothing else.
    let hides_ascii = |escape: &str| escape < "8" && !escape.starts_with("25");
    let valid = is_port(port)
        && host
            .split(|c: char| !c.is_ascii())
            .all(|run| only(run, HOST_PUNCTUATION))
        && !unzoned.split('%').skip(1).any(hides_ascii);
    valid.then_some(String::from_utf8_lossy(&unescape(host)?).into_owned())
}

/// Keeps the path as written, unless something in it has to be escaped.
fn escape_path(path: &str) -> Option<String> {
    let bytes = unescape(path)?;
    if path
        .bytes()
        .all(|byte| is_plain(byte, PATH_PUNCTUATION) || TOLERATED_IN_PATH.contains(&byte))
    {
        return Some(path.to_owned());
    }
    let escaped = bytes
        .into_iter()
        .map(|byte| match is_plain(byte, PATH_PUNCTUATION) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        });
    Some(escaped.collect())
}

fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (hex, rest) = piece
            .split_at_checked(2)
            .filter(|(hex, _)| only(hex, b""))?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_plain(byte: u8, punctuation: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || punctuation.contains(&byte)
}

fn only(text: &str, punctuation: &[u8]) -> bool {
    text.bytes().all(|byte| is_plain(byte, punctuation))
}
