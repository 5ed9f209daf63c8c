//! Lines from a stream, in bounded memory.

use tokio::io::{AsyncBufRead, AsyncBufReadExt};

/// Above any tool's answer. What is longer is the echo of a prompt, which nobody needs.
const MAX_LINE_BYTES: usize = 1 << 20;

pub(super) struct Lines<Reader> {
    reader: Reader,
    line: Vec<u8>,
    too_long: bool,
}

impl<Reader: AsyncBufRead + Unpin> Lines<Reader> {
    pub fn new(reader: Reader) -> Self {
        Self {
            reader,
            line: Vec::new(),
            too_long: false,
        }
    }

    /// The next line that fits, a last one without its newline included. A failed read ends the
    /// stream. Cancel-safe.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        loop {
            let chunk = self.reader.fill_buf().await.unwrap_or_default();
            if chunk.is_empty() {
                return Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty());
            }
            let newline = memchr::memchr(b'\n', chunk);
            let piece = &chunk[..newline.unwrap_or(chunk.len())];
            self.too_long |= self.line.len() + piece.len() > MAX_LINE_BYTES;
            if self.too_long {
                self.line = Vec::new();
            } else {
                self.line.extend_from_slice(piece);
            }
            let used = piece.len() + usize::from(newline.is_some());
            self.reader.consume(used);
            if newline.is_some() && !std::mem::take(&mut self.too_long) {
                return Some(std::mem::take(&mut self.line));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::BufReader;

    use super::*;

    async fn lines_of(text: &str, chunk: usize) -> Vec<String> {
        let mut lines = Lines::new(BufReader::with_capacity(chunk, text.as_bytes()));
        let mut all = Vec::new();
        while let Some(line) = lines.next().await {
            all.push(String::from_utf8(line).unwrap());
        }
        all
    }

    #[tokio::test]
    async fn lines_do_not_depend_on_how_the_bytes_arrive() {
        for chunk in 1..12 {
            assert_eq!(lines_of("één\n\ncut", chunk).await, ["één", "", "cut"]);
        }
    }

    #[tokio::test]
    async fn a_huge_line_is_skipped_and_its_neighbours_are_not() {
        let huge = "x".repeat(MAX_LINE_BYTES + 1);
        let text = format!("a\n{huge}\nb\n{huge}");
        assert_eq!(lines_of(&text, 8192).await, ["a", "b"]);
    }
}
