//! Checks what a project's pipeline does for a merge request.

use crate::domain::{Checks, Sha, clean_text};
use crate::forge::gitlab::{GitLab, Project, ci_file};

pub async fn check(gitlab: &GitLab, project: &Project, commit: &Sha, checks: &mut Checks) {
    const WHAT: &str = "that the tests run in merge request pipelines";
    let Some(path) = &project.ci_file else {
        return checks.unchecked("pipeline", WHAT, "the CI file is kept elsewhere.");
    };
    match gitlab.file_at(project.id, commit, path).await {
        Ok(Some(bytes)) => match ci_file::warning(&clean_text(&bytes)) {
            Ok(Some(warning)) => checks.warning("pipeline", format!(
                "{warning} `tribunal init` prints the workflow rules that mend it."
            )),
            Ok(None) => checks.fine("pipeline", format!(
                "No job in {path} is left out of merge request pipelines. Included files were not read."
            )),
            Err(why) => checks.unchecked("pipeline", WHAT, format!("{path} {why}")),
        },
        Ok(None) => checks.warning("pipeline", format!(
            "There is no {path}, so only central mode reviews this project. `tribunal init` prints the job to add."
        )),
        Err(error) => checks.unchecked("pipeline", WHAT, error),
    }
}
