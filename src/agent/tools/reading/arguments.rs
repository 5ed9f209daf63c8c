//! The arguments of a tool call, read leniently.

use serde_json::Value;

use crate::domain::Side;

const MAX_PATH_BYTES: usize = 2000;

/// Arguments as models write them: null or empty for what they leave out, and numbers as strings.
#[derive(Clone, Copy)]
pub(super) struct ToolArguments<'a>(pub &'a Value);

impl<'a> ToolArguments<'a> {
    fn given(self, name: &str) -> Option<&'a Value> {
        self.0
            .get(name)
            .filter(|value| !value.is_null() && value.as_str() != Some(""))
    }

    pub(super) fn text(self, name: &str) -> Result<Option<&'a str>, String> {
        let text = |value: &'a Value| {
            value
                .as_str()
                .ok_or_else(|| format!("`{name}` must be a string."))
        };
        self.given(name).map(text).transpose()
    }

    pub(super) fn path(self, name: &str) -> Result<Option<&'a str>, String> {
        match self.text(name)? {
            Some(path) if path.len() > MAX_PATH_BYTES || path.contains('\0') => {
                Err(format!("`{name}` is not a path."))
            }
            Some(".") => Ok(Some("")),
            path => Ok(path.map(|path| path.trim_start_matches("./").trim_matches('/'))),
        }
    }

    pub(super) fn required_path(self) -> Result<&'a str, String> {
        self.path("path")?
            .ok_or_else(|| "Give `path`, from the repository's root.".into())
    }

    /// A negative number reads as 0.
    pub(super) fn number(self, name: &str) -> Result<Option<usize>, String> {
        let number = |value: &Value| {
            let number = value
                .as_f64()
                .or_else(|| value.as_str()?.trim().parse().ok());
            number
                .map(|number| number as usize)
                .ok_or_else(|| format!("`{name}` must be a number."))
        };
        self.given(name).map(number).transpose()
    }

    pub(super) fn side(self) -> Result<Side, String> {
        match self.text("side")?.map(str::to_lowercase).as_deref() {
            None | Some("new") => Ok(Side::New),
            Some("old") => Ok(Side::Old),
            Some(_) => Err("`side` is \"new\" or \"old\".".into()),
        }
    }
}
