//! The lines that use what a change alters, within a size limit.

use std::fmt::Write;

use super::section;
use crate::decide::callers::{CallSite, SymbolChange, SymbolUses};
use crate::sanitize::{clip, fence, one_line};

const LINE_CHARS: usize = 160;
/// Lines that the change wrote are in the diff, so a few of them are enough.
const MAX_TOUCHED_SITES: usize = 3;
const KEY: &str = "Lines that the change did not touch come first. A + marks one that it wrote.";
/// The tags, the key and the fence.
const FRAME_BYTES: usize = 160;
/// The line that counts what is left out.
const REST_BYTES: usize = 24;

/// Every symbol gets its first line before any gets a second, and untouched lines come before all others.
pub fn callers(all: &[&SymbolUses], max_bytes: usize) -> String {
    let mut queue = Vec::new();
    for (index, uses) in all.iter().enumerate() {
        let untouched = uses.sites.iter().filter(|site| !site.touched).count();
        let sites = uses.sites.iter().take(untouched + MAX_TOUCHED_SITES);
        queue.extend(
            sites
                .enumerate()
                .map(|(turn, site)| (site.touched, turn, index, site)),
        );
    }
    queue.sort_by_key(|&(touched, turn, index, _)| (touched, turn, index));
    let mut left = max_bytes.saturating_sub(FRAME_BYTES);
    let mut entries = vec![(String::new(), 0); all.len()];
    for (_, _, index, site) in queue {
        let (entry, shown) = &mut entries[index];
        let (text, reserved) = match *shown {
            0 => (heading(all[index]) + &line(site), REST_BYTES),
            _ => (line(site), 0),
        };
        let Some(rest) = left.checked_sub(text.len() + reserved) else {
            break;
        };
        left = rest;
        *entry += &text;
        *shown += 1;
    }
    let mut listing = String::new();
    for (uses, (entry, shown)) in all.iter().zip(entries) {
        listing += &entry;
        if (1..uses.count).contains(&shown) {
            let _ = writeln!(listing, "  and {} more", uses.count - shown);
        }
    }
    match listing.trim_end() {
        "" => String::new(),
        listing => section("callers", &format!("{KEY}\n{}", fence(listing))),
    }
}

fn heading(SymbolUses { symbol, .. }: &SymbolUses) -> String {
    let owner = symbol
        .owner
        .as_ref()
        .map_or(String::new(), |owner| format!("{owner}."));
    let change = match symbol.change {
        SymbolChange::Declaration => "declaration",
        SymbolChange::Body => "body",
    };
    let (kind, path) = (symbol.kind.name(), one_line(&symbol.path));
    format!(
        "{kind} {owner}{} in {path}, whose {change} changed:\n",
        symbol.name
    )
}

fn line(site: &CallSite) -> String {
    let sign = if site.touched { "+ " } else { "" };
    let text = clip(&site.text, LINE_CHARS);
    format!("  {}:{} {sign}{text}\n", one_line(&site.path), site.line)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::callers::{ChangedSymbol, SymbolKind};

    fn uses(name: &str, untouched: u32, touched: u32) -> SymbolUses {
        let site = |line| CallSite {
            path: "cart.py".to_owned(),
            line,
            text: format!("{name}(cart)"),
            touched: line > untouched,
        };
        SymbolUses {
            symbol: ChangedSymbol {
                name: name.to_owned(),
                kind: SymbolKind::Function,
                owner: None,
                path: "orders.py".to_owned(),
                change: SymbolChange::Body,
            },
            sites: (1..=untouched + touched).map(site).collect(),
            count: (untouched + touched) as usize,
        }
    }

    #[test]
    fn a_small_limit_is_shared_and_goes_to_untouched_lines() {
        let all = [
            &uses("edited", 0, 9),
            &uses("total", 9, 1),
            &uses("refund", 1, 0),
        ];
        let text = callers(&all, 420);
        assert!(text.contains("cart.py:1 total(cart)") && text.contains("cart.py:1 refund(cart)"));
        assert!(text.contains(" more") && !text.contains("edited"), "{text}");
        assert!(callers(&all, 8000).contains("cart.py:3 + edited(cart)\n  and 6 more"));
        assert!((0..900).all(|limit| callers(&all, limit).len() <= limit));
    }
}
