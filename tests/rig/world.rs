//! One story's surroundings: a GitLab with a project, a provider, an operator, and ways to run a job.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use serde_json::Value;
use tempfile::TempDir;

use super::gitlab::{GitLab, JOB_TOKEN, Mr, Project};
use super::job::{Job, Remote};
use super::lock;
use super::model::{CLASSES, Model, Price, Protocol};
use super::opencode::{self, Slot};
use super::repo::git;
use super::shared_opencode;

pub struct World {
    pub gitlab: GitLab,
    /// `studio/web/album`, empty at first.
    pub project: Project,
    pub model: Model,
    pub protocol: Protocol,
    /// More keys under `[routing]` in the operator's configuration.
    pub routing: String,
    /// More tables in the operator's configuration.
    pub settings: String,
    /// Signals the running job, also from a hook in one of the servers.
    pub remote: Remote,
    pub binary: PathBuf,
    /// Whether its jobs use the one OpenCode server of this test run, instead of starting their own.
    pub shares_opencode: bool,
    launcher: OnceLock<PathBuf>,
    folder: TempDir,
    serial: AtomicU32,
    slot: Mutex<Weak<Slot>>,
}

impl World {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self::under(binary, "")
    }

    /// With GitLab under a sub-path, such as `/gitlab`.
    pub fn under(binary: impl Into<PathBuf>, sub_path: &str) -> Self {
        let folder = TempDir::with_prefix("tribunal-rig-").unwrap();
        let gitlab = GitLab::start(folder.path().join("gitlab"), sub_path);
        Self {
            project: gitlab.add_project("studio/web/album"),
            gitlab,
            model: Model::start(),
            protocol: Protocol::Anthropic,
            routing: String::new(),
            settings: String::new(),
            remote: Remote::default(),
            binary: binary.into(),
            shares_opencode: false,
            launcher: OnceLock::new(),
            folder,
            serial: AtomicU32::new(1),
            slot: Mutex::default(),
        }
    }

    /// The operator's configuration: the provider `rig`, whose `<class>-2` fails back to `<class>-1`.
    pub fn config(&self) -> String {
        let (protocol, url, context) =
            (self.protocol.name(), &self.model.url, self.model.context());
        let mut config = format!(
            "[providers.rig]\nprotocol = \"{protocol}\"\nbase_url = \"{url}/v1\"\napi_key_env = \"RIG_KEY\"\n"
        );
        let mut routing = String::new();
        for class in CLASSES {
            let Price {
                input,
                output,
                cache_read,
                cache_write,
            } = Price::of(class);
            let limits = format!(
                "context = {context}\nmax_output = {}\nprice = {{ input = {input:?}, output = {output:?}, \
                 cache_read = {cache_read:?}, cache_write = {cache_write:?} }}\n",
                16_000.min(context / 4),
            );
            config +=
                &format!("\n[models.\"rig/{class}-2\"]\n{limits}failback = \"rig/{class}-1\"\n");
            config += &format!("\n[models.\"rig/{class}-1\"]\n{limits}");
            routing += &format!("{class} = \"rig/{class}-2\"\n");
        }
        format!(
            "{config}\n[routing]\n{routing}{}\n\n{}\n",
            self.routing, self.settings
        )
    }

    /// What its jobs start as OpenCode.
    pub fn opencode(&self) -> &Path {
        let launcher = || shared_opencode::launcher(&self.folder.path().join("launcher"));
        match self.shares_opencode {
            true => self.launcher.get_or_init(launcher),
            false => opencode::binary(),
        }
    }

    /// `tribunal` with these arguments, in an empty folder, on a person's machine.
    pub fn tribunal(&self, args: &[&str]) -> Job<'_> {
        Job::new(self).args(args)
    }

    /// `tribunal review` in a pipeline for the merge request's present head.
    pub fn ci(&self, mr: &Mr) -> Job<'_> {
        self.pipeline(mr, &mr.head(), 20).arg("review")
    }

    /// The same in a merged-results pipeline, with a checkout one commit deep.
    pub fn ci_merged_result(&self, mr: &Mr) -> Job<'_> {
        self.pipeline(mr, &mr.merged_result(), 1)
            .env("CI_MERGE_REQUEST_EVENT_TYPE", "merged_result")
            .env("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", mr.head())
            .arg("review")
    }

    /// A job of a merge request pipeline, with no arguments yet, in a runner's checkout of `sha`.
    pub fn pipeline(&self, mr: &Mr, sha: &str, depth: u32) -> Job<'_> {
        let (project, state) = (&mr.project, mr.state());
        let checkout = self.fetch(project, &[&format!("--depth={depth}"), sha]);
        git(&checkout, &["checkout", "--quiet", "--detach", sha]);
        let remote = project
            .url
            .replace("://", &format!("://gitlab-ci-token:{JOB_TOKEN}@"))
            + ".git";
        git(&checkout, &["remote", "add", "origin", &remote]);
        let variables = [
            ("IID", mr.iid.to_string()),
            ("PROJECT_ID", project.id.to_string()),
            ("PROJECT_PATH", project.path.clone()),
            ("PROJECT_URL", project.url.clone()),
            (
                "SOURCE_PROJECT_ID",
                state.source_project.unwrap_or_default().to_string(),
            ),
            ("SOURCE_BRANCH_NAME", state.source_branch.clone()),
            ("SOURCE_BRANCH_SHA", String::new()),
            ("TARGET_BRANCH_NAME", state.target_branch.clone()),
            ("DIFF_BASE_SHA", state.refs().base_sha.clone()),
            ("REF_PATH", format!("refs/merge-requests/{}/head", mr.iid)),
            ("EVENT_TYPE", "detached".to_owned()),
            ("TITLE", state.title.clone()),
        ];
        let job = self.runner(project, "merge_request_event", &checkout);
        variables
            .into_iter()
            .fold(job, |job, (name, value)| {
                job.env(&format!("CI_MERGE_REQUEST_{name}"), value)
            })
            .env("CI_PIPELINE_ID", mr.start_pipeline().to_string())
            .env("CI_REPOSITORY_URL", remote)
            .env("CI_COMMIT_SHA", sha)
    }

    /// `tribunal <command> --event FILE` in the trusted project, whose pipeline a webhook triggered.
    pub fn triggered(&self, command: &str, payload: &Value) -> Job<'_> {
        let file = self.write("payload.json", payload.to_string());
        let mut central = self.project.clone();
        (central.id, central.path) = (900, "studio/tribunal".to_owned());
        central.url = format!("{}/{}", self.gitlab.url, central.path);
        self.runner(&central, "trigger", &self.new_folder("central"))
            .env("TRIGGER_PAYLOAD", &file)
            .args(&[command, "--event"])
            .arg(file)
    }

    /// A CI job of `project`, with no arguments yet. `source` is its `CI_PIPELINE_SOURCE`.
    pub fn runner(&self, project: &Project, source: &str, folder: &Path) -> Job<'_> {
        let (url, id) = (&self.gitlab.url, 4000 + self.serial.load(Ordering::Relaxed));
        let variables = [
            ("CI", "true"),
            ("GITLAB_CI", "true"),
            ("CI_SERVER_URL", url),
            ("CI_API_V4_URL", &format!("{url}/api/v4")),
            ("CI_API_GRAPHQL_URL", &format!("{url}/api/graphql")),
            ("CI_PROJECT_ID", &project.id.to_string()),
            ("CI_PROJECT_PATH", &project.path),
            ("CI_PROJECT_URL", &project.url),
            ("CI_DEFAULT_BRANCH", "main"),
            ("CI_PIPELINE_SOURCE", source),
            ("CI_PIPELINE_ID", &id.to_string()),
            ("CI_JOB_ID", &id.to_string()),
            ("CI_JOB_URL", &format!("{}/-/jobs/{id}", project.url)),
            ("CI_JOB_TOKEN", JOB_TOKEN),
        ];
        let job = Job::new(self)
            .in_folder(folder)
            .env("CI_PROJECT_DIR", folder)
            .unset("GITLAB_HOST");
        variables
            .into_iter()
            .fold(job, |job, (name, value)| job.env(name, value))
    }

    /// A person's clone of the project, on `main`, for reviews of a work tree.
    pub fn clone_project(&self) -> PathBuf {
        let folder = self.fetch(&self.project, &["+refs/heads/*:refs/remotes/origin/*"]);
        git(
            &folder,
            &[
                "remote",
                "add",
                "origin",
                &format!("{}.git", self.project.url),
            ],
        );
        git(&folder, &["remote", "set-head", "origin", "main"]);
        git(&folder, &["checkout", "--quiet", "main"]);
        folder
    }

    /// A new empty folder, removed with the world.
    pub fn new_folder(&self, name: &str) -> PathBuf {
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        let folder = self.folder.path().join(format!("{name}-{serial}"));
        fs::create_dir(&folder).unwrap();
        folder
    }

    /// A new file, removed with the world.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let file = self.new_folder("file").join(name);
        fs::write(&file, content).unwrap();
        file
    }

    /// The jobs of one world share a slot, so a story may overlap them without a deadlock.
    pub fn slot(&self) -> Arc<Slot> {
        let mut held = lock(&self.slot);
        let slot = held.upgrade().unwrap_or_else(|| Arc::new(Slot::take()));
        *held = Arc::downgrade(&slot);
        slot
    }

    fn fetch(&self, project: &Project, what: &[&str]) -> PathBuf {
        let (folder, source) = (
            self.new_folder("checkout"),
            format!("file://{}", project.repo.path.display()),
        );
        git(
            &folder,
            &["init", "--quiet", "--template=", "--initial-branch=main"],
        );
        git(&folder, &[&["fetch", "--quiet", &source], what].concat());
        folder
    }
}

impl Drop for World {
    /// Hooks hold handles to the servers, which would otherwise keep each other alive.
    fn drop(&mut self) {
        self.gitlab.clear_faults();
        self.model.reset();
    }
}
