//! Reads the hunks of one file from git's patch, a line at a time.

use crate::domain::{DiffLine, Hunk, LineKind, LinePair};

#[derive(Default)]
pub struct HunkParser {
    hunks: Vec<Hunk>,
    next_old: u32,
    next_new: u32,
}

impl HunkParser {
    /// Takes a line without its line feed. Headers before the first hunk are passed over.
    pub fn feed(&mut self, line: &[u8]) {
        let (kind, text) = match line {
            [b'@', ..] => return self.begin_hunk(&String::from_utf8_lossy(line)),
            [b'+', text @ ..] => (LineKind::Added, text),
            [b'-', text @ ..] => (LineKind::Removed, text),
            [b' ', text @ ..] => (LineKind::Unchanged, text),
            _ => return,
        };
        let Some(hunk) = self.hunks.last_mut() else {
            return;
        };
        let at = LinePair {
            old: (kind != LineKind::Added).then_some(self.next_old),
            new: (kind != LineKind::Removed).then_some(self.next_new),
        };
        self.next_old += u32::from(at.old.is_some());
        self.next_new += u32::from(at.new.is_some());
        let text = String::from_utf8_lossy(text).into_owned();
        hunk.lines.push(DiffLine { kind, at, text });
    }

    pub fn finish(mut self) -> Vec<Hunk> {
        for hunk in &mut self.hunks {
            hunk.lines.shrink_to_fit();
        }
        self.hunks
    }

    /// `@@ -3,7 +3,8 @@ heading`
    fn begin_hunk(&mut self, header: &str) {
        let mut fields = header.splitn(5, ' ').skip(1);
        let mut start = || fields.next()?.get(1..)?.split(',').next()?.parse().ok();
        if let (Some(old), Some(new)) = (start(), start()) {
            (self.next_old, self.next_new) = (old, new);
            self.hunks.push(Hunk {
                heading: fields.nth(1).unwrap_or_default().to_owned(),
                lines: Vec::new(),
            });
        }
    }
}
