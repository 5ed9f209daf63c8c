//! Checked values by the path of their key, each remembering where it was set. Layers merge key by key here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::file::{ConfigFile, RepositoryRight, SCHEMA, declaration};
use super::formats::is_slug;
use super::node::{Node, NodeContent};
use super::place::beside;
use super::projects::ProjectSection;
use super::source::{ConfigError, FileError, SettingsFile};
use super::validate::{self, child};

pub type Path = Vec<String>;

const PRESET: &str = "preset";
const PROJECTS: &str = "projects";

/// The defaults and the presets.
pub static BUILT_IN: LazyLock<SettingStore> = LazyLock::new(|| {
    let read = |name: &str, text: &str| {
        let file = SettingStore::of_operator(&SettingsFile::new(name, text));
        file.expect("a test reads it").0
    };
    let defaults = toml::to_string(&ConfigFile::default()).expect("a test writes them");
    let mut store = read("default", &defaults);
    store.extend(read(PRESET, include_str!("presets.toml")));
    store.extend(read(PRESET, include_str!("cloud_presets.toml")));
    store
});

#[derive(Clone)]
pub struct Setting {
    /// An empty table only declares the name that its path ends in.
    pub value: Value,
    pub origin: String,
    place: Option<(Arc<SettingsFile>, Range<usize>)>,
}

impl Setting {
    /// A value that no file holds.
    pub fn new(value: impl Into<Value>, origin: impl Into<String>) -> Self {
        Self {
            value: value.into(),
            origin: origin.into(),
            place: None,
        }
    }

    pub fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }

    /// The text, or each text of a list.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let list = self.value.as_array().map(Vec::as_slice);
        let values = list.unwrap_or(std::slice::from_ref(&self.value));
        values.iter().filter_map(Value::as_str)
    }

    /// The places that it names, with the relative ones starting at its file.
    pub fn places(&self) -> Vec<String> {
        let file = self.place.as_ref().map_or("", |(file, _)| &file.name);
        self.texts().map(|place| beside(file, place)).collect()
    }

    pub fn is_preset(&self) -> bool {
        self.origin == PRESET
    }

    pub fn error(&self, message: String) -> FileError {
        match self.place.clone() {
            Some((file, span)) => file.error(ConfigError { span, message }),
            None => FileError::of_whole(&SettingsFile::new(&self.origin, ""), message),
        }
    }
}

#[derive(Clone, Default)]
pub struct SettingStore(pub BTreeMap<Path, Setting>);

impl SettingStore {
    /// The settings for every project, and the `[[projects]]` sections in their order.
    pub fn of_operator(file: &SettingsFile) -> Result<(Self, Vec<ProjectSection>), FileError> {
        let (node, file) = checked(file, refuse_single_section)?;
        let section = |(index, node): (usize, &Node)| {
            let mut settings = Self::of_node(node, &file);
            let paths = node
                .items("paths")
                .iter()
                .map(|path| path.text().to_owned());
            let paths: Vec<String> = paths.collect();
            let name = format!(", [[projects]] {} ({})", index + 1, paths.join(", "));
            for setting in settings.0.values_mut() {
                setting.origin += &name;
            }
            ProjectSection { paths, settings }
        };
        let sections = node.items(PROJECTS).iter().enumerate().map(section);
        Ok((Self::of_node(&node, &file), sections.collect()))
    }

    pub fn of_repository(file: &SettingsFile) -> Result<Self, FileError> {
        let (node, file) = checked(file, |node| refuse_operator_keys(node, &[]))?;
        Ok(Self::of_node(&node, &file))
    }

    fn of_node(node: &Node, file: &Arc<SettingsFile>) -> Self {
        let mut store = Self::default();
        store.flatten(&SCHEMA, node, &[], file);
        store.0.remove(&owned(&[PROJECTS]));
        store
    }

    fn flatten(&mut self, table: &Value, node: &Node, above: &[&str], file: &Arc<SettingsFile>) {
        for (key, value) in node.entries() {
            let Some(schema) = child(table, key.text()) else {
                continue;
            };
            let path = [above, &[key.text()]].concat();
            let setting = |value, at: &Node| Setting {
                value,
                origin: file.name.clone(),
                place: Some((file.clone(), at.span.clone())),
            };
            if schema["type"] == "object" {
                if table.get("properties").is_none() {
                    self.set(&path, setting(Value::Object(Default::default()), key));
                }
                self.flatten(schema, value, &path, file);
            } else {
                self.set(&path, setting(value.value(), value));
            }
        }
    }

    /// Empty text is how a file unsets a preset's value.
    pub fn settings(&self) -> ConfigFile {
        let is_text =
            |path: &Path| declaration(path).is_some_and(|(key, _)| key["type"] == "string");
        let mut file = json!({});
        for (path, setting) in &self.0 {
            if setting.value != "" || !is_text(path) {
                *path.iter().fold(&mut file, |table, key| &mut table[key]) = setting.value.clone();
            }
        }
        serde_json::from_value(file).expect("every layer was checked against the schema")
    }

    pub fn extend(&mut self, higher: Self) {
        self.0.extend(higher.0);
    }

    pub fn set(&mut self, path: &[&str], setting: Setting) {
        self.0.insert(owned(path), setting);
    }

    pub fn setting(&self, path: &[&str]) -> Option<&Setting> {
        self.0.get(&owned(path))
    }

    pub fn text(&self, path: &[&str]) -> Option<&str> {
        Some(self.setting(path)?.text()).filter(|text| !text.is_empty())
    }

    /// The table's own setting, if it has one, and all at any depth below it.
    pub fn within(&self, table: &[&str]) -> impl Iterator<Item = (&Path, &Setting)> + use<'_> {
        let table = owned(table);
        let onward = self.0.range(table.clone()..);
        onward.take_while(move |(path, _)| path.starts_with(&table))
    }

    /// The settings directly under a table, by name.
    pub fn children(&self, table: &[&str]) -> impl Iterator<Item = (&str, &Setting)> + use<'_> {
        let depth = table.len();
        self.within(table)
            .filter(move |(path, _)| path.len() == depth + 1)
            .map(move |(path, setting)| (path[depth].as_str(), setting))
    }

    pub fn names(&self, table: &[&str]) -> Vec<&str> {
        self.children(table).map(|(name, _)| name).collect()
    }
}

fn owned(path: &[&str]) -> Path {
    path.iter().map(|part| (*part).to_owned()).collect()
}

/// The key as TOML writes it.
pub fn dotted<Part: AsRef<str>>(path: &[Part]) -> String {
    let parts = path.iter().map(|part| match part.as_ref() {
        bare if is_slug(bare, "_-") => bare.to_owned(),
        other => Value::from(other).to_string(),
    });
    parts.collect::<Vec<_>>().join(".")
}

/// `first` looks for the faults that have a better cure than the schema would name.
fn checked(
    file: &SettingsFile,
    first: impl Fn(&Node) -> Result<(), ConfigError>,
) -> Result<(Node, Arc<SettingsFile>), FileError> {
    let file = file.cleaned();
    let read = || {
        let mut node = Node::of_toml(&file.text)?;
        first(&node)?;
        validate::check(&SCHEMA, &mut node, "The file").map(|()| node)
    };
    let node = read().map_err(|fault| file.error(fault))?;
    Ok((node, Arc::new(file)))
}

fn refuse_single_section(root: &Node) -> Result<(), ConfigError> {
    match root.child(PROJECTS) {
        Some(node) if matches!(node.content, NodeContent::Table(_)) => {
            Err(node.fault("Begin each section with `[[projects]]`, in double brackets."))
        }
        _ => Ok(()),
    }
}

fn refuse_operator_keys(node: &Node, above: &[&str]) -> Result<(), ConfigError> {
    for (key, value) in node.entries() {
        let path = [above, &[key.text()]].concat();
        match declaration(&path) {
            Some((_, RepositoryRight::No)) => {
                return Err(key.fault(format!(
                    "Only the operator may set `{}`. Move it to the file that --config or TRIBUNAL_CONFIG names.",
                    dotted(&path)
                )));
            }
            Some(_) => refuse_operator_keys(value, &path)?,
            None => {}
        }
    }
    Ok(())
}
