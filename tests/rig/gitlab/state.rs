//! What the simulator remembers: the instance, its users, projects and merge requests.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::Serialize;
use serde_json::{Value, json};

use super::api::automation::Automation;
use super::{Call, Draft, Fault, TOKEN, Thread};
use crate::rig::repo::Repo;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    pub id: u64,
    pub name: &'static str,
}

pub const BOT: User = User {
    id: 70,
    name: "review-bot",
};
/// The user of a token that the bot had earlier.
pub const OLD_BOT: User = User {
    id: 69,
    name: "old-review-bot",
};
/// Opens every merge request, and is a Developer.
pub const AUTHOR: User = User {
    id: 11,
    name: "author",
};
pub const DEVELOPER: User = User {
    id: 12,
    name: "developer",
};
pub const MAINTAINER: User = User {
    id: 13,
    name: "maintainer",
};
pub const REPORTER: User = User {
    id: 14,
    name: "reporter",
};
pub const GUEST: User = User {
    id: 15,
    name: "guest",
};
/// Is not a member.
pub const STRANGER: User = User {
    id: 16,
    name: "stranger",
};

pub const USERS: [(User, Option<Role>); 8] = [
    (BOT, Some(Role::Developer)),
    (OLD_BOT, Some(Role::Developer)),
    (AUTHOR, Some(Role::Developer)),
    (DEVELOPER, Some(Role::Developer)),
    (MAINTAINER, Some(Role::Maintainer)),
    (REPORTER, Some(Role::Reporter)),
    (GUEST, Some(Role::Guest)),
    (STRANGER, None),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Guest = 10,
    Reporter = 20,
    Developer = 30,
    Maintainer = 40,
    Owner = 50,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edition {
    Community,
    /// An Enterprise build without a licence.
    Free,
    Premium,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub user: User,
    pub scopes: Vec<&'static str>,
    /// A date, such as `2030-01-31`.
    pub expires_at: Option<String>,
}

impl Token {
    pub fn new(user: User) -> Self {
        Self {
            user,
            scopes: vec!["api"],
            expires_at: None,
        }
    }
}

pub struct State {
    /// Decides which ways to request changes exist.
    pub version: (u32, u32),
    pub edition: Edition,
    /// Over HTTP, git then takes only a job token.
    pub ssh_only: bool,
    pub tokens: BTreeMap<String, Token>,
    /// Calls that no route matched: the product is wrong, or the simulator needs the route.
    pub unknown_calls: Vec<String>,
    pub projects: Vec<ProjectState>,
    pub(super) url: String,
    pub(super) calls: Vec<Call>,
    pub(super) faults: Vec<Fault>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            version: (18, 6),
            edition: Edition::Premium,
            ssh_only: false,
            tokens: [(TOKEN.to_owned(), Token::new(BOT))].into(),
            unknown_calls: Vec::new(),
            projects: Vec::new(),
            url: String::new(),
            calls: Vec::new(),
            faults: Vec::new(),
        }
    }
}

impl State {
    pub(super) fn add_project(&mut self, path: &str, repo: Repo) -> u64 {
        let id = 301 + self.projects.len() as u64;
        self.projects.push(ProjectState {
            id,
            path: path.to_owned(),
            repo,
            members: USERS
                .iter()
                .filter_map(|&(user, role)| Some((user, role?)))
                .collect(),
            settings: json!({
                "visibility": "private",
                "archived": false,
                "only_allow_merge_if_pipeline_succeeds": true,
                "only_allow_merge_if_all_discussions_are_resolved": false,
                "resolve_outdated_diff_discussions": false,
                "ci_pipeline_variables_minimum_override_role": "no_one_allowed",
            }),
            approval_settings: json!({
                "reset_approvals_on_push": false,
                "require_reauthentication_to_approve": false,
                "require_password_to_approve": false,
            }),
            approval_rules: Vec::new(),
            issues: Vec::new(),
            merge_requests: Vec::new(),
            pipelines: Vec::new(),
            statuses: Vec::new(),
            automation: Automation::default(),
        });
        id
    }

    /// By id or by path.
    pub(super) fn find_project(&self, name: &str) -> Option<&ProjectState> {
        let named = |each: &&ProjectState| {
            each.id.to_string() == name || each.path.eq_ignore_ascii_case(name)
        };
        self.projects.iter().find(named)
    }

    pub(super) fn project_mut(&mut self, id: u64) -> &mut ProjectState {
        self.projects
            .iter_mut()
            .find(|project| project.id == id)
            .unwrap()
    }
}

pub struct ProjectState {
    pub id: u64,
    pub path: String,
    pub repo: Repo,
    pub members: BTreeMap<User, Role>,
    /// Merged into the answer to `GET /projects/:id`.
    pub settings: Value,
    /// The answer to `GET /projects/:id/approvals`.
    pub approval_settings: Value,
    pub approval_rules: Vec<Value>,
    /// An issue's number is its index plus one.
    pub issues: Vec<Issue>,
    pub merge_requests: Vec<MrState>,
    pub pipelines: Vec<Pipeline>,
    pub statuses: Vec<Status>,
    pub automation: Automation,
}

impl ProjectState {
    pub(super) fn allows(&self, user: User, least: Role) -> bool {
        self.members.get(&user).is_some_and(|role| *role >= least)
    }

    pub(super) fn mr(&mut self, iid: u64) -> &mut MrState {
        &mut self.merge_requests[iid as usize - 1]
    }

    pub(super) fn add_merge_request(&mut self, author: User, source: &str, target: &str) -> u64 {
        let iid = self.merge_requests.len() as u64 + 1;
        let now = Utc::now().trunc_subsecs(3);
        self.merge_requests.push(MrState {
            iid,
            title: "Rework the album".to_owned(),
            description: String::new(),
            author,
            state: "opened",
            draft: false,
            labels: Vec::new(),
            source_project: Some(self.id),
            source_branch: source.to_owned(),
            target_branch: target.to_owned(),
            created_at: now,
            updated_at: now,
            unprepared_reads: 0,
            merge_status: None,
            head_pipeline: None,
            fork_pipeline: None,
            versions: Vec::new(),
            threads: Vec::new(),
            drafts: Vec::new(),
            reviewers: BTreeSet::new(),
            approved_by: BTreeSet::new(),
            changes_requested_by: BTreeSet::new(),
            quick_actions: Vec::new(),
            emails: 0,
            last_id: iid * 100_000,
        });
        iid
    }

    /// What GitLab does after a push: a new version, traced threads, and perhaps reset approvals.
    pub(super) fn receive_push(&mut self, iid: u64, head: &str) {
        let repo = self.repo.clone();
        let resolves = self.settings["resolve_outdated_diff_discussions"] == true;
        let resets = self.approval_settings["reset_approvals_on_push"] == true;
        let mr = self.mr(iid);
        repo.git(&[
            "update-ref",
            &format!("refs/merge-requests/{iid}/head"),
            head,
        ]);
        let start_sha = repo.sha(&mr.target_branch);
        let base_sha = repo.git(&["merge-base", &start_sha, head]);
        let patch_id = repo.patch_id(&base_sha, head);
        let files = repo.changes(&base_sha, head).len();
        let refs = DiffRefs {
            base_sha,
            start_sha,
            head_sha: head.to_owned(),
        };
        let previous = mr.versions.last().cloned();
        let created_at = mr.touch();
        mr.versions.push(Version {
            refs,
            patch_id: patch_id.clone(),
            files,
            created_at,
        });
        if let Some(previous) = previous {
            mr.say(mr.author, "added 1 commit");
            mr.trace_threads(&repo, &previous.refs, resolves);
            if resets && previous.patch_id != patch_id {
                mr.approved_by.clear();
            }
        }
    }

    pub(super) fn add_pipeline(&mut self, sha: &str, name: &str, source: &'static str) -> u64 {
        let id = self.id * 100 + self.pipelines.len() as u64;
        let (sha, name) = (sha.to_owned(), name.to_owned());
        self.pipelines.push(Pipeline {
            id,
            project_id: self.id,
            sha,
            name,
            source,
            status: "running",
        });
        id
    }
}

#[derive(Clone, Debug)]
pub struct Issue {
    pub title: String,
    pub description: String,
    pub confidential: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pipeline {
    pub id: u64,
    pub project_id: u64,
    pub sha: String,
    #[serde(rename = "ref")]
    pub name: String,
    /// `external` if a commit status made it.
    pub source: &'static str,
    pub status: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub id: u64,
    pub sha: String,
    pub name: String,
    pub status: String,
    pub description: Option<String>,
    pub target_url: Option<String>,
    pub pipeline_id: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DiffRefs {
    pub base_sha: String,
    pub start_sha: String,
    pub head_sha: String,
}

#[derive(Clone, Debug)]
pub struct Version {
    pub refs: DiffRefs,
    pub patch_id: Option<String>,
    pub files: usize,
    pub created_at: DateTime<Utc>,
}

#[derive(Clone, Debug)]
pub struct MrState {
    pub iid: u64,
    pub title: String,
    pub description: String,
    pub author: User,
    /// `opened`, `closed`, `merged` or `locked`.
    pub state: &'static str,
    pub draft: bool,
    pub labels: Vec<String>,
    /// `None` once a fork is deleted.
    pub source_project: Option<u64>,
    pub source_branch: String,
    pub target_branch: String,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// This many more reads come without `diff_refs`, as they do right after opening.
    pub unprepared_reads: u32,
    /// Replaces the computed `detailed_merge_status`.
    pub merge_status: Option<&'static str>,
    pub head_pipeline: Option<u64>,
    /// A pipeline that the target project does not hold.
    pub fork_pipeline: Option<Pipeline>,
    pub versions: Vec<Version>,
    pub threads: Vec<Thread>,
    pub drafts: Vec<Draft>,
    pub reviewers: BTreeSet<User>,
    pub approved_by: BTreeSet<User>,
    pub changes_requested_by: BTreeSet<User>,
    /// Every quick action in a note sent through the API, in lower case.
    pub quick_actions: Vec<String>,
    /// Notifications that notes sent through the API caused.
    pub emails: u32,
    last_id: u64,
}

impl MrState {
    pub fn refs(&self) -> &DiffRefs {
        &self.versions.last().unwrap().refs
    }

    /// The time of a new event, always later than the last one's.
    pub(super) fn touch(&mut self) -> DateTime<Utc> {
        let next = self.updated_at + TimeDelta::milliseconds(1);
        self.updated_at = Utc::now().trunc_subsecs(3).max(next);
        self.updated_at
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn approve(&mut self, user: User) {
        self.approved_by.insert(user);
        self.changes_requested_by.remove(&user);
        self.say(user, "approved this merge request");
    }

    /// The request is recorded even for someone who is not a reviewer, whose approval then stands.
    pub(super) fn request_changes(&mut self, user: User) -> Result<(), &'static str> {
        self.changes_requested_by.insert(user);
        self.say(user, "requested changes");
        if !self.reviewers.contains(&user) {
            return Err("Reviewer not found");
        }
        self.approved_by.remove(&user);
        Ok(())
    }
}
