//! Text as people save it.

/// Reads a settings or instructions file: no byte order mark, Unix line ends, UTF-16 understood.
pub fn clean_text(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes).into(),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes).into(),
        _ => String::from_utf8_lossy(bytes),
    };
    // Each copy counts, since a scanner's report may have many megabytes.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if text.contains('\r') {
        text.replace('\r', "\n")
    } else {
        text
    }
}

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
