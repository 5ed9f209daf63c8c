//! A standards file: one RFC in JSON, or an array of them.

use std::collections::BTreeSet;

use super::node::{Node, NodeContent};
use super::shape::Shape::{self, *};
use super::shape::key;
use super::source::{ConfigError, FileError, SettingsFile};
use crate::domain::{Globs, Rule, RuleLevel};

#[rustfmt::skip]
const RFC: Shape = SharedTable(&[
    key("rfc", Slug, "It names the RFC, such as \"errors\".").required(),
    key("title", Text, "The RFC's title."),
    key("stage", Choice(&["enforced", "approved", "draft", "proposed", "deprecated", "superseded"]),
        "It is \"enforced\" for rules that block, \"approved\" for those that inform, or \"draft\".").required(),
    key("url", Text, "Where people read the RFC."),
    key("paths", List(&Glob), "The paths of statements that give none."),
    key("statements", List(&STATEMENT), "It lists the rules.").required(),
]);

#[rustfmt::skip]
const STATEMENT: Shape = SharedTable(&[
    key("slug", Slug, "It names the rule, such as \"no-bare-except\".").required(),
    key("level", Choice(&[
        "must", "must not", "shall", "shall not", "required",
        "should", "should not", "recommended", "not recommended", "may", "optional",
    ]), "It is a word of RFC 2119, such as \"MUST\" or \"SHOULD\".").required(),
    key("text", Words, "It states the rule.").required(),
    key("paths", List(&Glob), "The paths that the rule covers."),
    key("url", Text, "Where people read the rule."),
]);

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
    let (mut rules, mut seen) = (Vec::new(), BTreeSet::new());
    for mut rfc in rfcs {
        RFC.check(&mut rfc, "An RFC")?;
        let stage = text_of(&rfc, "stage");
        let in_force = matches!(stage, "enforced" | "approved");
        for statement in rfc.items("statements") {
            let rule = rule(&rfc, statement)?;
            // A draft may repeat the slugs of the version that it is to replace.
            let version = if in_force { "" } else { stage };
            if !seen.insert((rule.id.to_lowercase(), version.to_owned())) {
                let message = format!("`{}` is given twice. Give each rule its own slug.", rule.id);
                return Err(statement.child("slug").unwrap_or(statement).fault(message));
            }
            rules.extend(in_force.then_some(rule));
        }
    }
    Ok(rules)
}

fn rule(rfc: &Node, statement: &Node) -> Result<Rule, ConfigError> {
    let name = text_of(rfc, "rfc");
    let paths: Option<Vec<String>> = statement.get("paths").or_else(|| rfc.get("paths"));
    let paths = paths.unwrap_or_default();
    let mut urls = [statement, rfc]
        .into_iter()
        .filter_map(|node| node.child("url"));
    let mut url = urls.find(|url| !url.text().is_empty()).cloned();
    if let Some(url) = &mut url {
        Url.check(url, "`url`")?;
    }
    Ok(Rule {
        id: format!("{name}/{}", text_of(statement, "slug")),
        level: match text_of(statement, "level") {
            "must" | "shall" | "required" => RuleLevel::Must,
            "must not" | "shall not" => RuleLevel::MustNot,
            "should" | "recommended" => RuleLevel::Should,
            "should not" | "not recommended" => RuleLevel::ShouldNot,
            _ => RuleLevel::May,
        },
        enforced: text_of(rfc, "stage") == "enforced",
        text: text_of(statement, "text").to_owned(),
        scope: Globs::new(&paths).map_err(|cause| statement.fault(cause))?,
        paths,
        url: url.map(|url| url.text().to_owned()),
    })
}

fn text_of<'a>(table: &'a Node, key: &str) -> &'a str {
    table.child(key).map_or("", Node::text)
}
