//! Where the operator keeps a file: a path, a URL, or `gitlab:group/project[@ref][:path]`.

use std::path::Path;

use crate::domain::joined_path;

const PROJECT_SCHEME: &str = "gitlab:";

/// A relative place starts at the file that names it, because a job's working directory is the change under review.
pub fn beside(file: &str, place: &str) -> String {
    if place.starts_with('/') || place.starts_with(PROJECT_SCHEME) || place.contains("://") {
        return place.to_owned();
    }
    // Neither a project's path nor a ref can hold a colon.
    if let Some((project, path)) = file
        .strip_prefix(PROJECT_SCHEME)
        .and_then(|rest| rest.split_once(':'))
    {
        let path = joined_path(path, &format!("../{place}"));
        return format!("{PROJECT_SCHEME}{project}:{path}");
    }
    match url::Url::parse(file) {
        Ok(file) if file.has_host() => file.join(place).map_or(place.to_owned(), String::from),
        _ => Path::new(file).with_file_name(place).display().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_place_starts_at_the_file_that_names_it() {
        for (file, place, expected) in [
            ("gitlab:a/b@v1:ops/t.toml", "sql", "gitlab:a/b@v1:ops/sql"),
            ("gitlab:a/b:ops/t.toml", "../rfcs/", "gitlab:a/b:rfcs"),
            ("gitlab:a/b:t.toml", "./x.md", "gitlab:a/b:x.md"),
            ("gitlab:a/b:t.toml", "gitlab:c/d", "gitlab:c/d"),
            ("gitlab:a/b:t.toml", "/etc/rfcs", "/etc/rfcs"),
            ("http://127.0.0.1/a/t", "x.md", "http://127.0.0.1/a/x.md"),
            ("ops/t.toml", "sql", "ops/sql"),
        ] {
            assert_eq!(beside(file, place), expected);
        }
    }
}
