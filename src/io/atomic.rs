//! Writes a file in a checkout so that it is never seen, or left, half written.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::domain::SetupError;

#[derive(Clone, Copy)]
pub enum Existing {
    Replace,
    Refuse,
}

fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    // What any new file gets, less the umask.
    let usual = Permissions::from_mode(0o666);
    tempfile::Builder::new()
        .permissions(usual)
        .tempfile_in(directory)
}

fn unwritable(path: &Path, error: &io::Error) -> SetupError {
    SetupError(format!("{} cannot be written: {error}.", path.display()))
}

/// For work that is too dear to learn this afterwards.
pub fn check_writable(path: &Path) -> Result<(), SetupError> {
    beside(path)
        .map(drop)
        .map_err(|error| unwritable(path, &error))
}

/// A file that is replaced keeps its permissions.
pub fn write(path: &Path, content: impl AsRef<[u8]>, existing: Existing) -> Result<(), SetupError> {
    let attempt = || -> io::Result<fs::File> {
        let mut file = beside(path)?;
        file.write_all(content.as_ref())?;
        if let Ok(old) = fs::metadata(path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_all()?;
        Ok(match existing {
            Existing::Replace => file.persist(path)?,
            Existing::Refuse => file.persist_noclobber(path)?,
        })
    };
    attempt()
        .map(drop)
        .map_err(|error| unwritable(path, &error))
}
