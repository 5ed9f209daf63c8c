//! A catalogue entity, from a descriptor file or from the API.
//!
//! <https://backstage.io/docs/features/software-catalog/descriptor-format>

use std::collections::BTreeSet;

use serde_json::Value;

use crate::domain::{directory_of, joined_path};
use crate::sanitize::{clip, one_line};

const DEFAULT_NAMESPACE: &str = "default";
/// The facts that are passed on, in this order.
const SPEC_FACTS: [&str; 4] = ["type", "owner", "lifecycle", "system"];
const MAX_FACT_CHARS: usize = 200;
const MAX_RELATED: usize = 30;

/// References are whole and in lower case, `kind:namespace/name`, since Backstage ignores their case.
#[derive(Debug, Clone)]
pub struct Entity {
    pub reference: String,
    file: Option<String>,
    description: Option<String>,
    facts: [Option<String>; 4],
    /// The file that holds an API's contract.
    definition: Option<String>,
    pub provides: BTreeSet<String>,
    pub consumes: BTreeSet<String>,
    pub consumers: BTreeSet<String>,
    dependants: BTreeSet<String>,
}

pub fn documents(path: &str, text: &str) -> Result<Vec<Value>, String> {
    serde_saphyr::from_multiple(text).map_err(|error| {
        let line = error
            .location()
            .map(|at| format!(":{}", at.line()))
            .unwrap_or_default();
        let message = error
            .without_snippet()
            .render_with_formatter(&serde_saphyr::UserMessageFormatter);
        format!("{path}{line}: {}", one_line(&message))
    })
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => {
            Some(clip(&one_line(text.trim()), MAX_FACT_CHARS).into_owned())
        }
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// A list's items, or a lone value.
fn items(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The files of this repository that a `Location` names.
pub fn local_targets(document: &Value) -> impl Iterator<Item = &str> {
    let is_location =
        text(&document["kind"]).is_some_and(|kind| kind.eq_ignore_ascii_case("location"));
    let targets = ["target", "targets"]
        .into_iter()
        .flat_map(|key| items(&document["spec"][key]));
    targets
        .filter_map(Value::as_str)
        .filter(move |target| is_location && !target.contains([':', '*']))
}

/// `[kind:][namespace/]name`, completed.
fn reference(written: &str, kind: &str, namespace: &str) -> String {
    let (kind, rest) = written.split_once(':').unwrap_or((kind, written));
    let (namespace, name) = rest.split_once('/').unwrap_or((namespace, rest));
    format!("{kind}:{namespace}/{name}").to_lowercase()
}

fn short(reference: &str) -> String {
    reference.replacen(":default/", ":", 1)
}

impl Entity {
    /// `None` for a document that describes no software.
    pub fn of(document: &Value, file: Option<&str>) -> Option<Self> {
        let (metadata, spec) = (&document["metadata"], &document["spec"]);
        let kind = text(&document["kind"])?.to_lowercase();
        if matches!(kind.as_str(), "location" | "template" | "user" | "group") {
            return None;
        }
        let namespace = text(&metadata["namespace"]).unwrap_or(DEFAULT_NAMESPACE.to_owned());
        let related = |key: &str, kind: &str, relation: &str| -> BTreeSet<String> {
            let relations = items(&document["relations"])
                .iter()
                .filter(|each| each["type"] == relation);
            let written = items(&spec[key])
                .iter()
                .chain(relations.map(|each| &each["targetRef"]));
            written
                .filter_map(text)
                .map(|name| reference(&name, kind, &namespace))
                .collect()
        };
        let included = ["$text", "$json", "$yaml", "$openapi", "$asyncapi"].into_iter();
        let definition = included
            .filter_map(|key| text(&spec["definition"][key]))
            .find(|place| !place.contains(':'));
        Some(Self {
            reference: reference(&text(&metadata["name"])?, &kind, &namespace),
            file: file.map(str::to_owned),
            description: text(&metadata["description"]),
            facts: SPEC_FACTS.map(|key| text(&spec[key])),
            definition: definition
                .zip(file)
                .map(|(place, file)| joined_path(directory_of(file), &place)),
            provides: related("providesApis", "api", "providesApi"),
            consumes: related("consumesApis", "api", "consumesApi"),
            consumers: related("", "component", "apiConsumedBy"),
            dependants: related("dependencyOf", "component", "dependencyOf"),
        })
    }

    /// Adds what another account of the same entity knows.
    pub fn absorb(&mut self, other: Self) {
        for (fact, other) in self.facts.iter_mut().zip(other.facts) {
            *fact = fact.take().or(other);
        }
        self.description = self.description.take().or(other.description);
        self.provides.extend(other.provides);
        self.consumes.extend(other.consumes);
        self.consumers.extend(other.consumers);
        self.dependants.extend(other.dependants);
    }

    pub fn line(&self) -> String {
        let facts = SPEC_FACTS.iter().zip(&self.facts);
        let mut parts: Vec<String> = facts
            .filter_map(|(name, fact)| Some(format!("{name} {}", fact.as_ref()?)))
            .collect();
        parts.extend(
            self.definition
                .iter()
                .map(|file| format!("defined in {}", one_line(file))),
        );
        let relations = [
            ("provides", &self.provides),
            ("consumes", &self.consumes),
            ("consumed by", &self.consumers),
            ("needed by", &self.dependants),
        ];
        for (verb, related) in relations
            .into_iter()
            .filter(|(_, related)| !related.is_empty())
        {
            let mut names: Vec<String> = related
                .iter()
                .take(MAX_RELATED)
                .map(|each| short(each))
                .collect();
            names.extend(
                (related.len() > MAX_RELATED)
                    .then(|| format!("and {} more", related.len() - MAX_RELATED)),
            );
            parts.push(format!("{verb} {}", names.join(", ")));
        }
        parts.extend(self.description.clone());
        let file = self
            .file
            .as_ref()
            .map(|file| format!(" ({})", one_line(file)));
        format!(
            "- {}{}: {}",
            short(&self.reference),
            file.unwrap_or_default(),
            parts.join("; ")
        )
    }
}
