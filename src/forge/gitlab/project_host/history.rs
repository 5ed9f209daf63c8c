//! What GitLab's user names and system notes tell about who wrote what, and when.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{MergeRequest, Note, NoteKind, Thread, User, pattern};
use crate::forge::project::FirstText;

/// A note does not say whether its author is a bot.
pub fn looks_like_bot(user: &User) -> bool {
    static BOT_NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)^(project|group)_\d+_bot|^service_account_|^gitlabduo$|[-_.]bot$")
    });
    BOT_NAME.is_match(&user.username)
}

/// REST keeps an earlier title in a system note, and no earlier description.
pub fn first_text(merge_request: &MergeRequest, threads: &[Thread]) -> FirstText {
    let mut records: Vec<&Note> = threads.iter().flat_map(|thread| &thread.notes).collect();
    records.retain(|note| note.kind == NoteKind::OtherSystem);
    records.sort_by_key(|note| note.id);
    let first = |words: &str| records.iter().find(|note| note.body.contains(words));
    let is_unedited = first("changed the description").is_none();
    FirstText {
        title: match first("changed title from") {
            Some(note) => earlier_title(&note.body).unwrap_or_default(),
            None => merge_request.title.clone(),
        },
        description: is_unedited.then(|| merge_request.description.clone()),
    }
}

/// GitLab marks what differs between two titles, in Markdown or, in later versions, in HTML.
fn earlier_title(record: &str) -> Option<String> {
    static MARKS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{-|-\}|</?span[^>]*>"));
    let (_, rest) = record.split_once("changed title from ")?;
    let title = match rest.strip_prefix("**") {
        Some(rest) => rest.split_once("** to **")?.0,
        None => rest.split_once('>')?.1.split_once("</code>")?.0,
    };
    let entities = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#39;", "'"),
        ("&amp;", "&"),
    ];
    let plain = MARKS.replace_all(title, "").into_owned();
    Some(entities.iter().fold(plain, |text, (entity, character)| {
        text.replace(entity, character)
    }))
}

#[cfg(test)]
mod tests {
    use super::earlier_title;

    #[test]
    fn the_earlier_title_is_read_from_either_form_of_the_record() {
        let markdown = "changed title from **Add {-paging-}** to **Add {+safe paging+}**";
        let html = r#"<p>changed title from <code class="idiff">A &amp; <span class="idiff left right deletion">B</span></code> to <code class="idiff">A &amp; C</code></p>"#;
        assert_eq!(earlier_title(markdown).unwrap(), "Add paging");
        assert_eq!(earlier_title(html).unwrap(), "A & B");
        assert_eq!(earlier_title("changed title from one to another"), None);
    }
}
