//! Names the files that a review does not read as they were meant. A change's own settings are checked, never obeyed.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::{EffectiveConfig, ReviewInput, Run};
use crate::config::{check_file, is_settings_file, is_tribunal_name, misplaced_files};
use crate::domain::{ChangedFile, DecodedText, unmatchable_pattern};
use crate::git::FileContent;

const MAX_NAMED_SOURCES: usize = 10;

/// Warns about the target branch's settings, and about those that the change adds.
pub async fn warn_of_settings(
    run: &Run,
    config: &EffectiveConfig,
    input: &ReviewInput,
) -> Result<()> {
    let (repository, change) = (&input.repository, &input.change);
    let on_target = repository.tribunal_paths(&input.target).await?;
    let added = change.files.iter().filter(|file| {
        file.new.is_some() && file.path.split('/').next().is_some_and(is_tribunal_name)
    });
    let files: Vec<_> = (on_target.iter().map(|path| (&input.target, path)))
        .chain(added.map(|file| (&change.head, &file.path)))
        .collect();

    let paths = BTreeSet::from_iter(files.iter().map(|(_, path)| (*path).clone()));
    for file in misplaced_files(&Vec::from_iter(paths)) {
        // Any other file may be there on purpose, and should not be named in every summary.
        match file.looks_like_settings {
            true => run.warn(file.to_string()),
            false => run.events.warn(file.to_string()),
        }
    }
    let mut warnings = BTreeSet::new();
    for (commit, path) in files.into_iter().filter(|(_, path)| is_settings_file(path)) {
        // Whoever needs the file reports that it cannot be read.
        if let Ok(Some(file)) = repository.decoded_file(commit, path).await {
            if file.text.trim().is_empty() && path.ends_with(".toml") {
                run.events
                    .warn(format!("{path} is empty, so it sets nothing."));
            }
            warnings.extend(file.encoding_problem);
        }
    }
    let settings = &config.config;
    let instructions = settings.instructions.paths.iter();
    let lists = [
        ("review.ignore", &settings.review.ignore),
        ("review.sensitive", &settings.review.sensitive),
    ];
    for (key, patterns) in instructions
        .map(|each| ("instructions.paths", &each.paths))
        .chain(lists)
    {
        warnings.extend(unmatchable_pattern(key, patterns));
    }
    warnings.into_iter().for_each(|warning| run.warn(warning));
    Ok(())
}

/// Only in the log, since a project may have chosen another encoding for its code.
pub async fn warn_of_encodings(run: &Run, input: &ReviewInput, files: &[Arc<ChangedFile>]) {
    let suspects = files.iter().filter(|file| {
        file.lines()
            .any(|line| line.text.contains([char::REPLACEMENT_CHARACTER, '\0']))
    });
    for ChangedFile { path, .. } in suspects.map(|file| &**file).take(MAX_NAMED_SOURCES) {
        if let Ok(Some(FileContent::Text(bytes))) =
            input.repository.read(&input.change.head, path).await
            && let Some(problem) = DecodedText::new(&bytes).problem(path)
        {
            run.events.warn(problem);
        }
    }
}

/// The files under `.tribunal/` that the change breaks.
pub async fn broken_settings(config: &EffectiveConfig, input: &ReviewInput) -> Vec<String> {
    let (repository, change) = (&input.repository, &input.change);
    let mut problems = Vec::new();
    for file in change
        .files
        .iter()
        .filter(|file| is_settings_file(&file.path))
    {
        let path = &file.path;
        let problem = match repository.settings_file(&change.head, path).await {
            Ok(Some(text)) => check_file(path, &text, &config.layers).map(|error| error.brief()),
            Ok(None) if file.new.is_some() => Some(format!(
                "{path} leads to no file in the repository. Commit the file itself."
            )),
            Ok(None) => None,
            Err(error) => Some(format!("{error:#}")),
        };
        problems.extend(problem);
    }
    problems
}
