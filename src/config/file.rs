//! The tables of a configuration file. A field here, in `settings` or in `providers` is the whole declaration of
//! a key: the checks, the defaults, the JSON Schema and the manual's table all come from it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ClassEfforts;
use super::formats::{Glob, Name, NonEmpty, Variable, WebUrl};
use super::projects::ProjectSelector;
use super::providers::{ModelSettings, ProviderSettings};
use super::settings::{
    InstructionSettings, Limits, ReviewSettings, ReviewerSettings, SkipSettings,
};
use super::validate::{child, fields, schema_of};

pub static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut schema = schema_of::<ConfigFile>();
    for (name, table) in fields(&schema.clone()) {
        if table.get("x-repository").is_some() {
            schema["properties"]["projects"]["items"]["properties"][name] = table.clone();
        }
    }
    schema
});

pub const CLASSES: [&str; 3] = ["top", "standard", "light"];

/// What a repository's file may do with a key. A key that does not say has the right of its table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RepositoryRight {
    /// Its value replaces the operator's.
    Sets,
    /// Its list or text is joined to the operator's.
    Adds,
    Lowers,
    /// It names one of the models that the operator offers.
    Chooses,
    No,
}

/// The schema of the key or table at this path, and the repository's right to it.
pub fn declaration(path: &[impl AsRef<str>]) -> Option<(&'static Value, RepositoryRight)> {
    path.iter()
        .try_fold((&*SCHEMA, RepositoryRight::No), |(table, right), key| {
            let key = child(table, key.as_ref())?;
            Some((
                key,
                RepositoryRight::deserialize(&key["x-repository"]).unwrap_or(right),
            ))
        })
}

/// The JSON Schema of a configuration file, for editors.
pub fn schema() -> Value {
    SCHEMA.clone()
}

/// The operator's file, or a repository's `.tribunal/config.toml`. `x-repository` says what a repository may do
/// with a key or table. A table without it is for the operator only.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Tribunal configuration")]
pub struct ConfigFile {
    /// How a merge request is reviewed.
    #[schemars(extend("x-repository" = RepositoryRight::Sets))]
    pub review: ReviewSettings,
    /// Ceilings on money and time.
    #[schemars(extend("x-repository" = RepositoryRight::Lowers))]
    pub limits: Limits,
    /// Merge requests that are not reviewed. In each entry, `*` stands for any text.
    #[schemars(extend("x-repository" = RepositoryRight::Adds))]
    pub skip: SkipSettings,
    /// Changes to single reviewers, by name.
    #[schemars(extend("x-repository" = RepositoryRight::Sets, "propertyNames" = Name::schema()))]
    pub reviewers: BTreeMap<String, ReviewerSettings>,
    /// Which agent uses which model.
    #[schemars(extend("x-repository" = RepositoryRight::Chooses))]
    pub routing: RoutingSettings,
    /// What reviewers are told, in addition to the repository's AGENTS.md.
    #[schemars(extend("x-repository" = RepositoryRight::Adds))]
    pub instructions: InstructionSettings,
    /// Settings for GitLab.
    #[schemars(extend("x-repository" = RepositoryRight::Adds))]
    pub gitlab: GitlabSettings,
    /// The organisation's engineering standards.
    pub standards: StandardsSettings,
    /// The Backstage catalogue, which tells reviewers about the service that a project holds.
    pub backstage: ServiceSettings,
    /// The service that receives an event when a review starts and when it finishes.
    pub telemetry: ServiceSettings,
    /// Central mode, in which one project's pipeline reviews the merge requests of others.
    pub central: CentralSettings,
    /// The services that serve models, by name.
    #[schemars(extend("propertyNames" = Name::schema()))]
    pub providers: BTreeMap<String, ProviderSettings>,
    /// Models, by `provider/name`.
    #[schemars(extend("propertyNames" = NonEmpty::schema()))]
    pub models: BTreeMap<String, ModelSettings>,
    /// Keys or whole tables that a repository may not set.
    #[schemars(with = "Vec<NonEmpty>")]
    pub locked: Vec<String>,
    /// Sections that hold for some projects only. Each has `paths`, and any of the tables that a repository may set.
    pub projects: Vec<ProjectSelector>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoutingSettings {
    /// The model of the top class, which the coordinator uses, as `provider/name`.
    #[schemars(with = "NonEmpty")]
    pub top: Option<String>,
    /// The model of the standard class, which most reviewers use.
    #[schemars(with = "NonEmpty")]
    pub standard: Option<String>,
    /// The model of the light class, for simple work.
    #[schemars(with = "NonEmpty")]
    pub light: Option<String>,
    /// The model of one reviewer, or of `coordinator`. It takes precedence over the class.
    #[schemars(with = "BTreeMap<String, NonEmpty>", extend("propertyNames" = Name::schema()))]
    pub reviewers: BTreeMap<String, String>,
    /// How much the models of each class reason before they answer.
    #[schemars(extend("x-repository" = RepositoryRight::Sets))]
    pub effort: ClassEfforts,
    /// The URL of the control plane's routing document.
    #[schemars(with = "WebUrl", extend("x-repository" = RepositoryRight::No))]
    pub url: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GitlabSettings {
    /// Users whose earlier reviews count as Tribunal's own, in addition to the token's user.
    #[schemars(with = "Vec<NonEmpty>")]
    pub bot_users: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StandardsSettings {
    /// Where the standards are: directories, files, URLs or `gitlab:group/project[@ref][:dir]`.
    #[schemars(with = "Vec<NonEmpty>")]
    pub sources: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceSettings {
    /// The URL of the service.
    #[schemars(with = "WebUrl")]
    pub url: Option<String>,
    /// The name of the environment variable that holds the service's token.
    #[schemars(with = "Variable")]
    pub token_env: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CentralSettings {
    /// Patterns of the project paths that an event may name. An empty list allows every project.
    #[schemars(with = "Vec<Glob>")]
    pub allow: Vec<String>,
}
