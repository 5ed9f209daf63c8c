//! What can be told about source code from a file's name or from one line, in any common language.

use super::is_among;
use super::names::PathName;

/// The extensions of source files, by the family of languages that can call each other.
const LANGUAGES: [(&str, &str); 18] = [
    ("c", "c h cc cpp cxx hh hpp m mm"),
    ("csharp", "cs cshtml"),
    ("dart", "dart"),
    ("elixir", "ex exs"),
    ("go", "go"),
    ("java", "java kt kts scala groovy"),
    (
        "javascript",
        "js jsx mjs cjs ts tsx mts cts vue svelte astro",
    ),
    ("lua", "lua"),
    ("perl", "pl pm"),
    ("php", "php"),
    ("python", "py pyi"),
    ("ruby", "rb rake erb"),
    ("rust", "rs"),
    ("schema", "sql prisma proto graphql"),
    ("shell", "sh bash"),
    ("solidity", "sol"),
    ("swift", "swift"),
    ("zig", "zig"),
];

pub fn extensions() -> impl Iterator<Item = &'static str> {
    LANGUAGES.iter().flat_map(|(_, list)| list.split(' '))
}

/// None for prose, data, and code that nobody in the project writes by hand.
pub fn language(path: &str) -> Option<&'static str> {
    let (_, extension) = path.rsplit_once('.')?;
    let (name, _) = LANGUAGES
        .iter()
        .find(|(_, list)| is_among(extension, list))?;
    (!is_machine_made(path)).then_some(name)
}

/// Source code that is not a test.
pub fn is_product_code(path: &str) -> bool {
    language(path).is_some() && !PathName::of(path).is_test()
}

/// Whether the name suggests a bundle, a lock file, or generated or vendored code.
///
/// This only ranks what is shown. The review's filter is stricter, since what it leaves out is never read.
pub fn is_machine_made(path: &str) -> bool {
    const DIRECTORIES: [&str; 5] = [
        ".yarn",
        "dist",
        "generated",
        "__generated__",
        "__snapshots__",
    ];
    PathName::of(path).is_noise() || path.split('/').any(|part| DIRECTORIES.contains(&part))
}

pub fn is_comment(line: &str) -> bool {
    let line = line.trim();
    let starts = ["//", "/*", "*/", "* ", "# ", "-- ", "\"\"\""];
    matches!(line, "*" | "#") || starts.iter().any(|start| line.starts_with(start))
}

pub fn is_import(line: &str) -> bool {
    let starts = [
        "import ", "from ", "use ", "pub use ", "#include", "} from ",
    ];
    starts
        .iter()
        .any(|start| line.trim_start().starts_with(start))
}

/// It is more than white space, brackets, a comment or an import.
pub fn is_statement(line: &str) -> bool {
    line.contains(char::is_alphanumeric) && !is_comment(line) && !is_import(line)
}
