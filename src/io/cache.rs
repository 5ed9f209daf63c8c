//! Folders of the cache.

use std::path::Path;
use std::{fs, io};

/// Makes a folder that git ignores. The cache may lie inside a work tree, whose review must not take it in.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let ignore = folder.join(".gitignore");
    if !ignore.exists() {
        fs::write(ignore, "*\n")?;
    }
    Ok(())
}
