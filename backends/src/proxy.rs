//! `HTTPS_PROXY` and `NO_PROXY`, as Kubernetes' own clients read them.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// The URL of the proxy that the environment names for this one. It may hold a password.
pub fn for_url(url: &Uri) -> Option<String> {
    let variable = |names: [&str; 2]| {
        let mut values = names.into_iter().filter_map(|n| std::env::var(n).ok());
        values.find(|value| !value.is_empty())
    };
    let proxy = variable(["HTTPS_PROXY", "https_proxy"])?;
    let no_proxy = variable(["NO_PROXY", "no_proxy"]).unwrap_or_default();
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    is_proxied(url, &no_proxy).then(|| format!("{scheme}{proxy}"))
}

fn is_proxied(url: &Uri, no_proxy: &str) -> bool {
    let host = url.host().unwrap_or_default().to_ascii_lowercase();
    let port = format!(":{}", url.port_u16().unwrap_or(443));
    let entries = no_proxy.split(',').map(str::trim);
    if is_local(&host) || entries.clone().any(|entry| entry == "*") {
        return false;
    }
    // Go also knows ports and `*.`, and does not take `.example.com` for `example.com` itself.
    let entries = entries
        .map(|entry| match entry.parse::<IpAddr>() {
            Ok(_) => entry,
            Err(_) => entry.strip_suffix(&port).unwrap_or(entry),
        })
        .map(|entry| entry.trim_matches(['[', ']']).trim_start_matches('*'))
        .filter(|entry| !entry.eq_ignore_ascii_case(&format!(".{host}")));
    let matcher = Matcher::builder()
        .https("http://proxy")
        .no(entries.collect::<Vec<_>>().join(","));
    matcher.build().intercept(url).is_some()
}

/// Loopback, or a Service, which no proxy outside the cluster could reach.
fn is_local(host: &str) -> bool {
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return address.to_canonical().is_loopback();
    }
    let name = host.trim_end_matches('.');
    !name.contains('.') || name.ends_with(".svc") || name.ends_with(".svc.cluster.local")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_services_and_plain_http_are_never_proxied() {
        for url in [
            "https://localhost:8443",
            "https://127.1.2.3",
            "https://[::1]:8443",
            "https://policy",
            "https://policy.shop.svc:8443",
            "https://policy.shop.SVC.cluster.local.",
            "http://policy.example.com",
        ] {
            assert!(!is_proxied(&Uri::from_static(url), ""), "{url}");
        }
    }

    #[test]
    fn no_proxy_means_what_it_does_to_go() {
        for (url, no_proxy, proxied) in [
            ("https://a.svc.example.com", "", true),
            ("https://a.example.com", "other.com, Example.com,", false),
            ("https://aexample.com", "example.com", true),
            ("https://a.example.com", ".example.com", false),
            ("https://a.example.com", "*.example.com", false),
            ("https://example.com", ".example.com,*.example.com", true),
            ("https://example.com", "example.com:443", false),
            ("https://example.com:8443", "example.com:443", true),
            ("https://192.0.2.7", "*", false),
            ("https://192.0.2.7", "192.0.2.0/24", false),
            ("https://192.0.2.7", "192.0.2.8", true),
            ("https://192.0.2.7:8443", "192.0.2.7:8443", false),
            ("https://[2001:db8::443]", "2001:db8::443", false),
            ("https://[2001:db8::1]", "[2001:db8::1]:443", false),
            ("https://[2001:db8::1]", "", true),
        ] {
            let found = is_proxied(&Uri::from_static(url), no_proxy);
            assert_eq!(found, proxied, "{url} with {no_proxy}");
        }
    }
}
