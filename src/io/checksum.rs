//! Checksums of downloads, in the form that `sha256sum` prints.

use std::io::{self, BufRead, BufReader, Read};

use sha2::{Digest, Sha256};

pub fn sha256(content: impl Read) -> io::Result<String> {
    let (mut content, mut hasher) = (BufReader::with_capacity(1 << 16, content), Sha256::new());
    while let bytes @ [_, ..] = content.fill_buf()? {
        hasher.update(bytes);
        let length = bytes.len();
        content.consume(length);
    }
    let digest = hasher.finalize();
    Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect())
}
