//! Wraps text in code spans and fences that it cannot close.

/// Fence languages that GitLab acts on, or hands to a diagram server, instead of highlighting.
const ACTIVE_LANGUAGES: &str = "math glql actdiag blockdiag bpmn bytefield d2 dbml diagramsnet \
    ditaa erd excalidraw graphviz nomnoml nwdiag packetdiag pikchr rackdiag seqdiag structurizr \
    svgbob symbolator tikz umlet vega vegalite wavedrom wireviz";

/// Whether a fence with this info string is only highlighted.
pub(super) fn is_plain_language(info: &str) -> bool {
    let info = info.to_ascii_lowercase();
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_+#.-".contains(c);
    info.chars().all(is_name)
        && !["suggestion", "mermaid", "plantuml"]
            .iter()
            .any(|active| info.contains(active))
        && !ACTIVE_LANGUAGES.split(' ').any(|active| active == info)
}

pub(super) fn plain_language(info: &str) -> &str {
    let mut words = info.trim().split([' ', '\t', ',']);
    let first = words.next().filter(|word| is_plain_language(word));
    first.unwrap_or("text")
}

/// Whether GitLab could run the line. Any name counts, since new commands keep arriving.
pub(super) fn is_command(line: &str) -> bool {
    line.strip_prefix('/')
        .is_some_and(|rest| rest.starts_with(char::is_alphabetic))
}

/// A line of a code block. Commands start in column 0, and here a backslash would show.
pub(super) fn code_line(line: &str) -> String {
    let indent = if is_command(line) { " " } else { "" };
    format!("{indent}{line}")
}

fn longer_backtick_run(code: &str, at_least: usize) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

pub(super) fn block(code: &str, info: &str) -> String {
    let fence = longer_backtick_run(code, 3);
    let body: String = code.lines().map(|line| code_line(line) + "\n").collect();
    format!("{fence}{info}\n{body}{fence}")
}

/// One line as code. A table cuts a span at a pipe, and elsewhere an escape inside a span shows,
/// so pipes stand escaped between spans.
pub(super) fn span(code: &str) -> String {
    let parts: Vec<_> = code.split('|').map(span_without_pipes).collect();
    parts.join("\\|")
}

fn span_without_pipes(code: &str) -> String {
    // GitLab's parser does not pair longer runs of backticks.
    const LONGEST_DELIMITER: usize = 32;
    if code.trim().is_empty() {
        return code.to_owned();
    }
    let ticks = longer_backtick_run(code, 1);
    if ticks.len() > LONGEST_DELIMITER {
        return span_without_pipes(&code.replace("``", "` ` "));
    }
    let is_padded = code.starts_with(' ') && code.ends_with(' ');
    let needs_pad = is_padded || code.starts_with('`') || code.ends_with('`');
    let pad = if needs_pad { " " } else { "" };
    format!("{ticks}{pad}{code}{pad}{ticks}")
}
