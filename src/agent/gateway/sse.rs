//! Splits a stream of server-sent events into their data.

#[derive(Default)]
pub struct EventSplitter {
    line: Vec<u8>,
    data: Vec<u8>,
}

impl EventSplitter {
    /// The data of each event that this chunk completes.
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                break;
            }
            let line = self.line.trim_ascii();
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            if let Some(data) = line.strip_prefix(b"data:") {
                self.data.extend_from_slice(data.trim_ascii());
            } else if line.is_empty() && !self.data.is_empty() {
                events.push(std::mem::take(&mut self.data));
            }
            self.line.clear();
        }
        events
    }

    /// Some servers leave out the blank line after their last event.
    pub fn finish(&mut self) -> Vec<Vec<u8>> {
        self.feed(b"\n\n")
    }
}
