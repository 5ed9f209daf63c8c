//! Tells a change that it breaks a file under `.tribunal/`. The files are checked, never obeyed.

use super::{EffectiveConfig, ReviewInput};
use crate::config::{check_file, is_settings_file};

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
