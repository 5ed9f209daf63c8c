//! Decides where a link may lead.

use std::sync::Arc;

use url::Url;

#[derive(Clone, Debug)]
pub(super) struct LinkBases(Arc<[Url]>);

impl LinkBases {
    /// A base that is not a web address allows nothing.
    pub fn new(bases: &[String]) -> Self {
        Self(bases.iter().filter_map(|base| web_url(base)).collect())
    }

    /// The address as a browser would read it, if that is at or below one of the bases.
    pub fn allowed_url(&self, address: &str) -> Option<Url> {
        let url = web_url(address)?;
        // Some servers decode these into path separators, and so leave the base.
        let path = url.path().to_ascii_lowercase();
        let climbs = path.contains("..%2f") || path.contains("..%5c");
        (!climbs && self.0.iter().any(|base| is_below(&url, base))).then_some(url)
    }
}

fn web_url(address: &str) -> Option<Url> {
    // Without its slashes, `https:host` is a relative link in a browser.
    let (scheme, _) = address.trim().split_once("://")?;
    let url = Url::parse(address).ok()?;
    let is_web = scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http");
    (is_web && url.username().is_empty() && url.password().is_none()).then_some(url)
}

fn is_below(url: &Url, base: &Url) -> bool {
    let rest = url.path().strip_prefix(base.path().trim_end_matches('/'));
    url.origin() == base.origin() && rest.is_some_and(|r| r.is_empty() || r.starts_with('/'))
}

/// Whether Markdown takes the character literally in a link's destination, even in a table.
pub(super) fn is_url_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._~:/?#&=+%,".contains(c)
}

/// The URL with everything else percent-encoded.
pub(super) fn destination(url: &Url) -> String {
    let host = &url[..url::Position::BeforePath];
    let rest = url[url::Position::BeforePath..].bytes().map(|byte| {
        if is_url_char(byte.into()) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    });
    format!("{host}{}", rest.collect::<String>())
}
