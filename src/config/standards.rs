//! A standards file: one RFC in JSON, or an array of them.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::formats::{Glob, NonEmpty, Slug, WebUrl};
use super::node::{Node, NodeContent};
use super::source::{ConfigError, FileError, SettingsFile};
use super::validate;
use crate::domain::{Globs, Rule, RuleLevel};

/// Over all sources.
pub const MAX_RULES: usize = 10_000;

/// Other tools may keep their own keys in an RFC and in its statements.
#[derive(Deserialize, JsonSchema)]
struct Rfc {
    /// It names the RFC, such as "errors".
    #[schemars(with = "Slug")]
    rfc: String,
    #[allow(dead_code, reason = "it is only checked")]
    title: Option<String>,
    /// It is "enforced" for rules that block, "approved" for those that inform, or "draft".
    #[schemars(extend("enum" = ["enforced", "approved", "draft", "proposed", "deprecated", "superseded"]))]
    stage: String,
    url: Option<String>,
    /// The paths of the statements that give none.
    #[schemars(with = "Option<Vec<Glob>>")]
    paths: Option<Vec<String>>,
    /// It lists the rules.
    statements: Vec<Statement>,
}

#[derive(Deserialize, JsonSchema)]
struct Statement {
    /// It names the rule, such as "no-bare-except".
    #[schemars(with = "Slug")]
    slug: String,
    /// It is a word of RFC 2119, such as "MUST" or "SHOULD".
    #[schemars(extend("enum" = [
        "must", "must not", "shall", "shall not", "required",
        "should", "should not", "recommended", "not recommended", "may", "optional"
    ]))]
    level: String,
    /// It states the rule.
    #[schemars(with = "NonEmpty")]
    text: String,
    #[schemars(with = "Option<Vec<Glob>>")]
    paths: Option<Vec<String>>,
    url: Option<String>,
}

/// The rules in force. An RFC at another stage is checked all the same, and yields none.
pub fn parse_standard(file: &SettingsFile) -> Result<Vec<Rule>, FileError> {
    let file = file.cleaned();
    if file.text.trim().is_empty() {
        return Ok(Vec::new());
    }
    rules(&file.text).map_err(|fault| file.error(fault))
}

fn rules(text: &str) -> Result<Vec<Rule>, ConfigError> {
    let root = Node::of_json(text)?;
    let rfcs = match root.content {
        NodeContent::List(rfcs) => rfcs,
        _ => vec![root],
    };
    if let Some(one_more) = rfcs
        .iter()
        .flat_map(|rfc| rfc.items("statements"))
        .nth(MAX_RULES)
    {
        return Err(one_more.fault(format!(
            "The file has more than {MAX_RULES} rules, which is the limit. Remove some."
        )));
    }
    let (mut rules, mut seen) = (Vec::new(), BTreeSet::new());
    for mut root in rfcs {
        let rfc: Rfc = validate::read(&mut root, "An RFC")?;
        let in_force = matches!(&*rfc.stage, "enforced" | "approved");
        for (statement, node) in rfc.statements.iter().zip(root.items("statements")) {
            let rule = rule(&rfc, statement).map_err(|cause| node.fault(cause))?;
            // Only the URL that a rule shows must be one.
            let mut urls = [node, &root]
                .into_iter()
                .filter_map(|table| table.child("url"));
            if let Some(url) = urls.find(|url| !url.text().is_empty()) {
                validate::check(WebUrl::schema().as_value(), &mut url.clone(), "`url`")?;
            }
            // A draft may repeat the slugs of the version that it is to replace.
            let version = (!in_force).then(|| rfc.stage.clone());
            if !seen.insert((rule.id.to_lowercase(), version)) {
                let message = format!("`{}` is given twice. Give each rule its own slug.", rule.id);
                return Err(node.child("slug").unwrap_or(node).fault(message));
            }
            rules.extend(in_force.then_some(rule));
        }
    }
    Ok(rules)
}

fn rule(rfc: &Rfc, statement: &Statement) -> Result<Rule, String> {
    let paths = statement.paths.as_ref().or(rfc.paths.as_ref());
    let paths = paths.cloned().unwrap_or_default();
    let mut urls = statement.url.iter().chain(&rfc.url);
    Ok(Rule {
        id: format!("{}/{}", rfc.rfc, statement.slug),
        level: match statement.level.as_str() {
            "must" | "shall" | "required" => RuleLevel::Must,
            "must not" | "shall not" => RuleLevel::MustNot,
            "should" | "recommended" => RuleLevel::Should,
            "should not" | "not recommended" => RuleLevel::ShouldNot,
            _ => RuleLevel::May,
        },
        enforced: rfc.stage == "enforced",
        text: statement.text.clone(),
        scope: Globs::new(&paths)?,
        paths,
        url: urls.find(|url| !url.is_empty()).cloned(),
    })
}
