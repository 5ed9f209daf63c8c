//! What the drafter of `AGENTS.md` knows before it reads a file.

use super::{SharedContext, section};
use crate::sanitize::{one_line, prompt_prose};

const MAX_FILES: usize = 300;

/// The shallowest files are named, since manifests and guides lie near the root.
pub fn drafter_brief(files: &[String], catalogue: Vec<String>) -> String {
    let mut shown: Vec<&String> = files.iter().collect();
    shown.sort_by_key(|path| path.matches('/').count());
    shown.truncate(MAX_FILES);
    let mut list: String = shown.iter().map(|path| one_line(path) + "\n").collect();
    if files.len() > shown.len() {
        list += &format!("and {} more\n", files.len() - shown.len());
    }
    let shared_context = SharedContext {
        catalogue,
        ..SharedContext::default()
    };
    section("files", &prompt_prose(&list)) + &shared_context.catalogue()
}
