//! The names in a certificate: whether one is the server's, and whether a CA may vouch for them.

use std::mem::discriminant;
use std::net::IpAddr;

use rustls::pki_types::ServerName;
use x509_parser::prelude::GeneralName::{self, DNSName, IPAddress, Invalid, RFC822Name, URI};
use x509_parser::prelude::{GeneralSubtree, NameConstraints};

use super::certificate::Certificate;

/// Only subject alternative names count, never the common name.
pub(super) fn check_host(leaf: &Certificate<'_>, host: &ServerName<'_>) -> Result<(), String> {
    let is_host = |name: &GeneralName<'_>| match (name, host) {
        (DNSName(pattern), ServerName::DnsName(host)) => {
            stands_for(pattern, host.as_ref().trim_end_matches('.'))
        }
        (IPAddress(bytes), ServerName::IpAddress(host)) => {
            address(bytes).is_some_and(|a| a.to_canonical() == IpAddr::from(*host).to_canonical())
        }
        _ => false,
    };
    if leaf.names().iter().any(is_host) {
        return Ok(());
    }
    let (host, names) = (host.to_str(), leaf.names().iter().filter_map(text));
    Err(
        leaf.fault(match names.take(5).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => format!("has no subject alternative name for {host}"),
            names => format!("is not valid for {host}, but for {names}"),
        }),
    )
}

/// Every name counts, not only the one that was dialled.
pub(super) fn check_constraints(
    authority: &Certificate<'_>,
    below: &Certificate<'_>,
) -> Result<(), String> {
    let Some(constraints) = authority.name_constraints() else {
        return Ok(());
    };
    let mut names = below.names().iter();
    match names.find(|name| !is_allowed(name, constraints)) {
        None => Ok(()),
        Some(name) => Err(authority.fault(format_args!(
            "has name constraints that do not allow {}",
            text(name).unwrap_or_default()
        ))),
    }
}

pub(super) fn is_sound(name: &GeneralName<'_>) -> bool {
    match name {
        DNSName(text) | RFC822Name(text) | URI(text) => text.is_ascii(),
        IPAddress(bytes) => address(bytes).is_some(),
        other => !matches!(other, Invalid(..)),
    }
}

/// An exclusion that is misspelt would exclude nothing.
pub(super) fn is_sound_constraint(base: &GeneralName<'_>) -> bool {
    match base {
        DNSName(base) => base.is_empty() || is_domain(base.strip_prefix('.').unwrap_or(base)),
        IPAddress(range) => {
            let mask = &range[range.len() / 2..];
            let bits = mask
                .iter()
                .flat_map(|byte| (0..8).map(move |n| (byte << n) & 0x80));
            matches!(range.len(), 8 | 32) && bits.is_sorted_by(|earlier, later| earlier >= later)
        }
        other => is_sound(other),
    }
}

fn is_domain(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_graphic()) && !name.split('.').any(str::is_empty)
}

fn is_allowed(name: &GeneralName<'_>, constraints: &NameConstraints<'_>) -> bool {
    let permitted = of_its_kind(name, &constraints.permitted_subtrees);
    let excluded = of_its_kind(name, &constraints.excluded_subtrees);
    let is_permitted = permitted.is_empty() || permitted.iter().any(|base| is_within(name, base));
    let is_excluded = excluded.iter().any(|base| {
        is_within(name, base)
            || matches!((name, base), (DNSName(name), DNSName(base)) if stands_for(name, base))
    });
    match name {
        // Another spelling of a name must not slip past an exclusion.
        DNSName(name) if !is_domain(name) => false,
        IPAddress(bytes) if address(bytes).is_none_or(|a| a != a.to_canonical()) => false,
        DNSName(_) | IPAddress(_) => is_permitted && !is_excluded,
        // Go compares these too. Here a constraint on their kind allows none.
        RFC822Name(_) | URI(_) => permitted.is_empty() && excluded.is_empty(),
        _ => true,
    }
}

fn of_its_kind<'a>(
    name: &GeneralName<'_>,
    subtrees: &'a Option<Vec<GeneralSubtree<'a>>>,
) -> Vec<&'a GeneralName<'a>> {
    let bases = subtrees.iter().flatten().map(|subtree| &subtree.base);
    bases
        .filter(|base| discriminant(*base) == discriminant(name))
        .collect()
}

fn is_within(name: &GeneralName<'_>, base: &GeneralName<'_>) -> bool {
    match (name, base) {
        (DNSName(name), DNSName(base)) => {
            let (name, base) = (name.to_ascii_lowercase(), base.to_ascii_lowercase());
            name.strip_suffix(&base).is_some_and(|rest| {
                base.is_empty() || base.starts_with('.') || rest.is_empty() || rest.ends_with('.')
            })
        }
        (IPAddress(bytes), IPAddress(range)) if range.len() == 2 * bytes.len() => {
            let (network, mask) = range.split_at(bytes.len());
            let mut each = bytes.iter().zip(network).zip(mask);
            each.all(|((byte, network), mask)| byte & mask == network & mask)
        }
        _ => false,
    }
}

/// A leading `*` is exactly one label.
fn stands_for(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(parent), Some((_, rest))) => parent.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

fn text(name: &GeneralName<'_>) -> Option<String> {
    match name {
        DNSName(text) | RFC822Name(text) | URI(text) => {
            Some(format!("{:.80}", text.escape_debug().to_string()))
        }
        IPAddress(bytes) => Some(address(bytes)?.to_string()),
        _ => None,
    }
}
