//! The GitLab adapter, on the simulator.

use std::sync::Arc;

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::{Fixture, LINES, PATH, test_contract};
use crate::config::Environment;
use crate::forge::MergeRequestAddress;
use crate::forge::merge_request::MergeRequestHost;
use crate::io::net;
use crate::rig::gitlab::{AUTHOR, GitLab, Mr, TOKEN};

test_contract!(Simulated::new());

struct Simulated {
    gitlab: GitLab,
    mr: Mr,
    _folder: TempDir,
}

impl Simulated {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let gitlab = GitLab::start(folder.path().to_owned(), "");
        let project = gitlab.add_project("group/project");
        project.set("resolve_outdated_diff_discussions", true);
        project.commit([("README.md", "A project.\n")]);
        Self {
            mr: project.open([(PATH, LINES.join("\n"))]),
            gitlab,
            _folder: folder,
        }
    }
}

impl Fixture for Simulated {
    fn host(&self) -> Arc<dyn MergeRequestHost> {
        let variables = [("GITLAB_HOST", &*self.gitlab.url), ("GITLAB_TOKEN", TOKEN)];
        let env: Environment = variables.into_iter().collect();
        let address = MergeRequestAddress::of_url(&env, &self.mr.url).unwrap();
        let http = net::client(&env).unwrap();
        address
            .connect(&env, &http, &CancellationToken::new())
            .unwrap()
    }

    fn comment(&self, body: &str) {
        self.mr.comment(AUTHOR, body);
    }

    fn resolve(&self, id: &str) {
        let thread = self.mr.threads().into_iter().find(|each| each.id == id);
        self.mr.resolve(&thread.unwrap(), AUTHOR);
    }

    fn push(&self) {
        self.mr
            .push([(PATH, [LINES[0], "other();", LINES[2]].join("\n"))]);
    }
}
