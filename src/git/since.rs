//! What the author changed since an earlier review.
//!
//! The earlier edits are replayed on today's base, and the result is compared with today's head. So
//! what came from upstream is on both sides, whatever happened to the commits in between.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::Repository;
use super::compare::Comparison;
use super::content::MAX_FILE_BYTES;
use crate::domain::diff::replay;
use crate::domain::names::is_noise_by_name;
use crate::domain::{Change, ChangedFile, DiffContent, Hunk, Sha};

/// A file as it was reviewed, and as it is now.
struct Versions<'a> {
    then: &'a ChangedFile,
    now: Arc<ChangedFile>,
    /// It is no longer part of the change, so `now` is the same on both sides.
    left: bool,
}

impl Repository {
    /// The files of `now` that differ from the `earlier` (base, head), and those that left the change.
    ///
    /// A file that is new to the change comes whole. The others have `since_review` set.
    pub async fn changes_since(
        &self,
        earlier: (&Sha, &Sha),
        now: &Change,
    ) -> Result<Vec<Arc<ChangedFile>>> {
        let earlier = self.change(earlier.0, earlier.1).await?;
        let (pairs, mut files) = self.pair_up(&earlier, now).await?;
        let mut comparable = Vec::new();
        for pair in pairs.into_iter().filter(|pair| !pair.is_untouched()) {
            if pair.is_text() {
                comparable.push(pair);
            } else if pair.left {
                files.push(Arc::new(pair.showing(pair.then.content.clone())));
            } else {
                files.push(pair.now);
            }
        }
        for (pair, hunks) in comparable
            .iter()
            .zip(self.authors_hunks(&comparable).await?)
        {
            let (then, now) = (pair.then, &pair.now);
            let id = |file: &ChangedFile| file.new.as_ref().map(|blob| blob.id.clone());
            if !hunks.is_empty() || pair.moved_or_changed_mode() {
                files.push(Arc::new(pair.showing(DiffContent::Text(hunks))));
            } else if !pair.left && then.old == now.old && id(then) != id(now) {
                // Lines do not show it: the final line feed, or a byte that is not UTF-8.
                files.push(Arc::clone(now));
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// Each earlier file with what became of it, and the files that are new to the change.
    async fn pair_up<'a>(
        &self,
        earlier: &'a Change,
        now: &Change,
    ) -> Result<(Vec<Versions<'a>>, Vec<Arc<ChangedFile>>)> {
        let mut unpaired: HashMap<&str, &ChangedFile> = earlier
            .files
            .iter()
            .map(|file| (file.path.as_str(), &**file))
            .collect();
        let (mut pairs, mut new) = (Vec::new(), Vec::new());
        let pair = |then, now: &Arc<ChangedFile>| Versions {
            then,
            now: Arc::clone(now),
            left: false,
        };
        for file in &now.files {
            match unpaired.remove(file.path.as_str()) {
                Some(then) => pairs.push(pair(then, file)),
                None => new.push(Arc::clone(file)),
            }
        }
        if !unpaired.is_empty() && !new.is_empty() {
            let moves = self.listing(&earlier.head, &now.head).await?;
            let names: HashMap<_, _> = moves
                .iter()
                .map(|file| (&file.path, file.old_path.as_str()))
                .collect();
            let generated = self.generated(&now.base, earlier).await?;
            new.retain(|file| {
                let then = names
                    .get(&file.path)
                    .and_then(|name| unpaired.remove(*name));
                // What was left out under its earlier name has never been read.
                let read = then
                    .filter(|then| !is_noise_by_name(then) && !generated.contains_key(&then.path));
                pairs.extend(read.map(|then| pair(then, file)));
                read.is_none()
            });
        }
        for then in unpaired.into_values() {
            if now.file(&then.old_path).is_none() {
                let now = Arc::new(self.unchanged_file(&now.head, &then.old_path).await?);
                pairs.push(Versions {
                    then,
                    now,
                    left: true,
                });
            }
        }
        Ok((pairs, new))
    }

    async fn unchanged_file(&self, commit: &Sha, path: &str) -> Result<ChangedFile> {
        let entry = self.entry(commit, path).await?;
        let blob = match entry.and_then(|entry| Some((entry.id, entry.kind?))) {
            Some((id, kind)) => Some(self.blob(id, kind).await?),
            None => None,
        };
        Ok(ChangedFile {
            old_path: path.to_owned(),
            path: path.to_owned(),
            old: blob.clone(),
            new: blob,
            content: DiffContent::Text(Vec::new()),
            since_review: false,
        })
    }

    async fn authors_hunks(&self, pairs: &[Versions<'_>]) -> Result<Vec<Vec<Hunk>>> {
        let mut upstream = Comparison::new(self)?;
        for Versions { then, now, .. } in pairs {
            if then.old == now.old {
                upstream.add("", "")?;
            } else {
                let old = self.blob_text(then.old.as_ref()).await?;
                upstream.add(&old, &self.blob_text(now.old.as_ref()).await?)?;
            }
        }
        let mut authors = Comparison::new(self)?;
        let mut base_numbers = Vec::new();
        for (pair, upstream) in pairs.iter().zip(upstream.hunks().await?) {
            let base = self.blob_text(pair.now.old.as_ref()).await?;
            let (numbers, lines): (Vec<_>, Vec<_>) = replay(pair.then.hunks(), &upstream, &base)
                .into_iter()
                .unzip();
            let head = self.blob_text(pair.now.new.as_ref()).await?;
            authors.add(&terminated(lines), &terminated(head.split_terminator('\n')))?;
            base_numbers.push(numbers);
        }
        let mut all = authors.hunks().await?;
        for (hunks, numbers) in all.iter_mut().zip(base_numbers) {
            for line in hunks.iter_mut().flat_map(|hunk| &mut hunk.lines) {
                line.at.old = line
                    .at
                    .old
                    .and_then(|replayed| *numbers.get(replayed as usize - 1)?);
            }
        }
        Ok(all)
    }
}

impl Versions<'_> {
    fn is_untouched(&self) -> bool {
        let (then, now) = (self.then, &*self.now);
        // Of a file that left, the head is also the base: upstream has made the same change.
        then.new == now.new && (self.left || then.old == now.old) && then.path == now.path
    }

    fn is_text(&self) -> bool {
        [self.then, &self.now].iter().all(|file| {
            let mut blobs = file.old.iter().chain(&file.new);
            matches!(file.content, DiffContent::Text(_))
                && blobs.all(|blob| blob.bytes <= MAX_FILE_BYTES)
        })
    }

    /// Whether the author, and not upstream, gave the file another name or mode.
    fn moved_or_changed_mode(&self) -> bool {
        let (then, now) = (self.then, &*self.now);
        let ([then_old, then_new], [now_old, now_new]) = (then.kinds(), now.kinds());
        let upstream_did = then.old_path != now.old_path && now.old_path == now.path;
        let moved = then.path != now.path && !upstream_did && !(self.left && now.new.is_none());
        moved || then_new != now_new && (then_old == now_old || now_old != now_new)
    }

    fn showing(&self, content: DiffContent) -> ChangedFile {
        let mut file = self.now.with_content(content);
        file.since_review = true;
        if self.left {
            // Against the base nothing has happened, so it is described against the earlier head.
            file.old.clone_from(&self.then.new);
            file.old_path.clone_from(&self.then.path);
        }
        file
    }
}

fn terminated<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    lines.into_iter().flat_map(|line| [line, "\n"]).collect()
}
