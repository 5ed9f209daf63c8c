//! Puts a pipeline together from its file and the files that it includes, as far as the token can read them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use crate::domain::{Sha, clean_text, pattern};
use crate::forge::gitlab::ci_file::{PipelineFile, names};
use crate::forge::gitlab::{GitLab, ProjectRef};

/// GitLab's own limit.
const MAX_INCLUDES: usize = 150;
/// Stands for every release of our component, so that the token need not be able to read it.
pub(super) const REVIEW_COMPONENT: &str = include_str!("../../../../templates/review.yml");

static INPUT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\[\[\s*inputs\.([\w-]+)[^\]]*\]\]"));

#[derive(Default)]
pub(super) struct WholePipeline {
    pub keys: Map<String, Value>,
    /// Includes that could not be read, and so may hold anything.
    pub unread: Vec<String>,
    /// Includes of a local file that is not there, for which GitLab refuses the pipeline.
    pub missing: Vec<String>,
    /// One of GitLab's own templates is included. It holds no review job, but may define stages.
    pub has_template: bool,
    /// The projects that our component is included from.
    pub component_projects: BTreeSet<String>,
    followed: usize,
}

/// Another project and a ref in it, where a `local` include is looked for.
type Origin = (String, Option<String>);

pub(super) struct IncludeReader<'a> {
    pub gitlab: &'a GitLab,
    pub project: u64,
    pub commit: &'a Sha,
}

impl IncludeReader<'_> {
    pub async fn read(&self, file: PipelineFile) -> WholePipeline {
        let mut whole = WholePipeline::default();
        self.add(with_inputs(file, &Value::Null), None, &mut whole)
            .await;
        whole
    }

    /// A file's own keys win over those that it includes.
    fn add<'a>(
        &'a self,
        mut keys: Map<String, Value>,
        origin: Option<Origin>,
        whole: &'a mut WholePipeline,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            for include in entries(keys.remove("include").unwrap_or_default()) {
                whole.followed += 1;
                if whole.followed > MAX_INCLUDES {
                    whole
                        .unread
                        .push(format!("the includes after the first {MAX_INCLUDES}"));
                    break;
                }
                let Some((name, text, origin)) = self.fetch(&include, &origin, whole).await else {
                    continue;
                };
                match text.map(|text| PipelineFile::parse(&text)) {
                    Some(Ok(file)) => {
                        self.add(with_inputs(file, &include["inputs"]), origin, whole)
                            .await;
                    }
                    _ => whole.unread.push(name),
                }
            }
            merge(&mut whole.keys, keys);
        })
    }

    /// The include's name, its text if that can be read, and where it lies. `None` when there is nothing to read.
    async fn fetch(
        &self,
        include: &Value,
        origin: &Option<Origin>,
        whole: &mut WholePipeline,
    ) -> Option<(String, Option<String>, Option<Origin>)> {
        let field = |name: &str| include[name].as_str();
        let (origin, path) = if let Some(address) = field("component") {
            let Some((project, name, version)) = component(address) else {
                return Some((address.to_owned(), None, None));
            };
            if name == "review" && project.to_lowercase().contains("tribunal") {
                whole.component_projects.insert(project.to_owned());
                return Some((address.to_owned(), Some(REVIEW_COMPONENT.to_owned()), None));
            }
            let origin = (project.to_owned(), Some(version.to_owned()));
            (Some(origin), format!("templates/{name}.yml"))
        } else if let Some((project, file)) = field("project").zip(field("file")) {
            let origin = (
                project.trim_matches('/').to_owned(),
                field("ref").map(str::to_owned),
            );
            (Some(origin), file.to_owned())
        } else if let Some(path) = field("local") {
            (origin.clone(), path.to_owned())
        } else if field("template").is_some() {
            whole.has_template = true;
            return None;
        } else {
            // The address is not repeated, because it can hold a password.
            return Some(("a remote file".to_owned(), None, None));
        };
        let path = path.trim_start_matches("./").trim_start_matches('/');
        let (name, bytes) = match &origin {
            _ if path.contains(['*', '$']) => (path.to_owned(), None),
            Some((project, reference)) => {
                let from = ProjectRef::Path(project.clone());
                let read = self.gitlab.file(&from, reference.as_deref(), path).await;
                (format!("{path} of {project}"), read.ok())
            }
            None => match self.gitlab.file_at(self.project, self.commit, path).await {
                Ok(None) => {
                    // Rules often include a file only where it exists.
                    if include["rules"].is_null() {
                        whole.missing.push(path.to_owned());
                    }
                    return None;
                }
                read => (path.to_owned(), read.ok().flatten()),
            },
        };
        Some((name, bytes.map(|bytes| clean_text(&bytes)), origin))
    }
}

/// The project, the name and the version in `host/group/project/name@version`.
fn component(address: &str) -> Option<(&str, &str, &str)> {
    let (path, version) = address.rsplit_once('@')?;
    let (project, name) = path.split_once('/')?.1.rsplit_once('/')?;
    Some((project, name, version))
}

/// Each way to write `include`, as a list of mappings that name one file each.
fn entries(include: Value) -> Vec<Value> {
    match include {
        Value::Array(items) => items.into_iter().flat_map(entries).collect(),
        Value::String(url) if url.contains("://") => vec![json!({"remote": url})],
        Value::String(path) => vec![json!({"local": path})],
        Value::Object(_) if include["file"].is_array() => {
            let one = |file: &str| {
                let mut entry = include.clone();
                entry["file"] = file.into();
                entry
            };
            names(&include["file"]).into_iter().map(one).collect()
        }
        Value::Object(_) => vec![include],
        _ => Vec::new(),
    }
}

/// The file's keys, with each `$[[ inputs.NAME ]]` replaced by the given value or else by its default.
pub(super) fn with_inputs(
    PipelineFile(mut keys): PipelineFile,
    given: &Value,
) -> Map<String, Value> {
    let spec = keys.remove("spec").unwrap_or_default();
    let input = |name: &str| {
        given
            .get(name)
            .unwrap_or(&spec["inputs"][name]["default"])
            .clone()
    };
    match fill(Value::Object(keys), &input) {
        Value::Object(keys) => keys,
        _ => Map::new(),
    }
}

fn fill(value: Value, input: &impl Fn(&str) -> Value) -> Value {
    let in_text = |text: &str| {
        let word = |found: &Captures| match input(&found[1]) {
            Value::String(text) => text,
            other => other.to_string(),
        };
        INPUT.replace_all(text, word).into_owned()
    };
    match value {
        // Alone in a value, an input keeps its type.
        Value::String(text) => match INPUT.captures(&text) {
            Some(found) if found[0] == text => input(&found[1]),
            _ => in_text(&text).into(),
        },
        Value::Array(items) => items.into_iter().map(|item| fill(item, input)).collect(),
        Value::Object(keys) => {
            let filled = keys
                .into_iter()
                .map(|(key, value)| (in_text(&key), fill(value, input)));
            Value::Object(filled.collect())
        }
        other => other,
    }
}

/// Mappings are merged at any depth, and all other values are replaced.
fn merge(into: &mut Map<String, Value>, from: Map<String, Value>) {
    for (key, value) in from {
        match (into.entry(key).or_insert(Value::Null), value) {
            (Value::Object(earlier), Value::Object(later)) => merge(earlier, later),
            (earlier, later) => *earlier = later,
        }
    }
}
