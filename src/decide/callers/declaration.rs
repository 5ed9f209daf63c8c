//! Recognises a line that declares a function, a type, a field or a value.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{is_among, pattern};

/// A longer line is data or minified code.
pub(super) const MAX_LINE_BYTES: usize = 400;

const MODIFIERS: &str = r#"^(?:(?:pub(?:\([\w: ]*\))?|export|default|public|private|protected|internal|static|final|abstract|async|unsafe|extern(?: "C")?|const|inline|override|open|suspend|sealed|data|declare|readonly|partial|typedef|local) +)*"#;
/// Words that can stand before a bracket or a name without declaring anything.
const KEYWORDS: &str = "if else elif elsif unless for foreach while until do switch match case when try catch \
    except with using return await raise throw assert new delete import from use package require include \
    const var type func function async sizeof super pass end pub";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    Function,
    Field,
    Value,
    Type,
}

impl SymbolKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Field => "field",
            Self::Value => "value",
            Self::Type => "type",
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Declaration<'a> {
    pub kind: SymbolKind,
    pub name: &'a str,
    /// The type that the line itself names as the owner, as Go and C++ do.
    pub owner: Option<&'a str>,
}

/// What a line stands directly inside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Enclosure {
    File,
    Type,
    /// A module, a condition or a call.
    Other,
}

/// `MODIFIERS` stands for any of them. Names are ASCII, which keeps the patterns quick to compile.
fn expanded_pattern(source: &str) -> Regex {
    let source = source.replace("MODIFIERS", MODIFIERS);
    let source = source
        .replace(r"\w", "[[:word:]]")
        .replace(r"\s", "[[:blank:]]");
    pattern(&source)
}

macro_rules! patterns {
    ($($name:ident = $source:literal;)*) => {
        $(static $name: LazyLock<Regex> = LazyLock::new(|| expanded_pattern($source));)*
    };
}

patterns! {
    KEYWORD_FUNCTION = r"MODIFIERS(?:defp?|fn|func?|function\*?|sub)\s+(?:\((?:\w+\s+)?\*?(?<owner>\w+)[^)]*\)\s*|<[^>]*>\s*)?(?:\w+[.:])*(?<name>\w+)";
    TYPE = r"MODIFIERS(?:(?:enum\s+)?class|struct|enum|trait|interface|union|record|object|protocol|model|message)\s+(?<name>\w+)\s*(?:$|[{<(:;]|\s(?:extends|implements|final|where)\s)";
    TYPE_ALIAS = r"MODIFIERStype\s+(?<name>\w+)[^,]*?[=<\[\s]";
    IMPLEMENTATION = r"^(?:unsafe\s+)?(?:impl|extension)(?:<.*?>)?\s+(?:.*\sfor\s+)?&?(?:\w+::)*(?<name>\w+)";
    VALUE = r"(?:MODIFIERS(?:const|let|var|val|static)\s+(?:mut\s+)?|^#\s*define\s+|^(?:module\.)?exports\.)(?<name>\w+)(?:\s*[:=]|\(|\s+[^(]*$)";
    ASSIGNMENT = r"^(?<name>\w+)\s*(?:\s\w+\s*|:[^=]+)?=[^=>]";
    SIGNATURE = r"^(?<result>(?:[\w:<>\[\],*&?.]+\s+)*)[*&~#]*(?:(?<owner>\w+)::)?(?<name>\w+)\??\s*(?:<[^(]*>)?\((?<parameter>\s*(?:\w+[\s*&]+\w|void\)))?";
    TYPE_FIRST_FIELD = r"^(?:[\w:<>\[\],*&?.]+\s+)+[*&]*(?<name>\w+)\s*(?:\[\w*\]\s*)?(?:;|=.*[;({]$|\{\s*get)";
    NAME_FIRST_FIELD = r"MODIFIERS#?(?<name>\w+)[?!]?(?:$|[\s:=,;])";
}

/// For a line that is not inside a function, where declarations are local.
pub(super) fn declaration(line: &str, within: Enclosure) -> Option<Declaration<'_>> {
    let line = line.trim();
    if line.len() > MAX_LINE_BYTES {
        return None;
    }
    let in_type = within == Enclosure::Type;
    let value = || {
        let kind = match in_type {
            _ if line.contains("=>") || line.contains("function") => SymbolKind::Function,
            true => SymbolKind::Field,
            false => SymbolKind::Value,
        };
        // Deeper in a file, a name in lower case is most often a local variable.
        let is_shared = |found: &Declaration| {
            within != Enclosure::Other || found.name.starts_with(char::is_uppercase)
        };
        let mut patterns = [&VALUE, &ASSIGNMENT].into_iter();
        (patterns.find_map(|each| matching(each, kind, line))).filter(is_shared)
    };
    let field =
        |pattern: &LazyLock<Regex>| in_type.then(|| matching(pattern, SymbolKind::Field, line))?;
    matching(&KEYWORD_FUNCTION, SymbolKind::Function, line)
        .or_else(|| matching(&TYPE, SymbolKind::Type, line))
        .or_else(|| matching(&TYPE_ALIAS, SymbolKind::Type, line).filter(|_| !in_type))
        .or_else(|| matching(&IMPLEMENTATION, SymbolKind::Type, line))
        .or_else(|| signature(line, within))
        .or_else(|| field(&TYPE_FIRST_FIELD).filter(|_| !line.contains(": ")))
        .or_else(value)
        .or_else(|| field(&NAME_FIRST_FIELD).filter(|found| !is_keyword(found.name)))
}

/// Whether a line declares `name`, when nothing is known of the lines around it.
pub(super) fn declares(line: &str, name: &str) -> bool {
    let within = match line.starts_with([' ', '\t']) {
        true => Enclosure::Other,
        false => Enclosure::File,
    };
    declaration(line, within).is_some_and(|found| found.name == name)
}

fn matching<'a>(pattern: &Regex, kind: SymbolKind, line: &'a str) -> Option<Declaration<'a>> {
    // Most lines declare nothing, and finding the groups costs far more than finding no match.
    let found = pattern.is_match(line).then(|| pattern.captures(line))??;
    let name = found.name("name")?.as_str();
    Some(Declaration {
        kind,
        name,
        owner: found.name("owner").map(|owner| owner.as_str()),
    })
}

/// Languages of the C family have no word for a function, so a declaration must be told from a call.
fn signature(line: &str, within: Enclosure) -> Option<Declaration<'_>> {
    let found = SIGNATURE
        .is_match(line)
        .then(|| SIGNATURE.captures(line))??;
    let result = &found["result"];
    let first_word = result.split(' ').next().unwrap_or_default();
    let is_modifier = matches!(first_word, "const" | "async");
    // After a colon or a comma comes a value, which is a call.
    if (is_keyword(first_word) && !is_modifier) || result.trim_end().ends_with([':', ',']) {
        return None;
    }
    let opens_body = line.ends_with('{') && line.contains(')') && !line.contains(['"', '\'']);
    let is_declared = within == Enclosure::Type
        || !result.is_empty()
        || (opens_body && !line.contains("=>"))
        || (within == Enclosure::File
            && (found.name("parameter").or(found.name("owner"))).is_some());
    // `delete` is a keyword in a statement, and a usual name for a method.
    let is_name = |name| !is_keyword(name) || (within == Enclosure::Type && name == "delete");
    matching(&SIGNATURE, SymbolKind::Function, line)
        .filter(|found| is_declared && is_name(found.name))
}

fn is_keyword(word: &str) -> bool {
    is_among(word, KEYWORDS)
}
