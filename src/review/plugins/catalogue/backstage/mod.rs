//! The Backstage adapter: who owns a service, which APIs it provides, and who consumes them.

mod api;
mod entity;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use self::entity::Entity;
use crate::domain::{directory_of, joined_path};

pub const DESCRIPTOR_NAMES: [&str; 2] = ["catalog-info.yaml", "catalog-info.yml"];

/// Every agent pays for each line.
const MAX_SHOWN: usize = 40;
const MAX_ENTITIES: usize = 2000;
const MAX_FILES: usize = 40;

#[derive(Default)]
pub struct Catalogue {
    entities: Vec<Entity>,
    /// The descriptors above the changed paths.
    near_files: BTreeSet<String>,
    /// The entities that they declare.
    near: BTreeSet<String>,
    /// The files that have been asked for.
    seen: BTreeSet<String>,
    /// Those of them that have not been read yet.
    pending: std::collections::VecDeque<String>,
}

impl Catalogue {
    pub fn of_files(paths: impl IntoIterator<Item = String>) -> Self {
        let mut catalogue = Self::default();
        paths.into_iter().for_each(|path| catalogue.want(path));
        catalogue.near_files.clone_from(&catalogue.seen);
        catalogue
    }

    fn want(&mut self, path: String) {
        if self.seen.len() < MAX_FILES && self.seen.insert(path.clone()) {
            self.pending.push_back(path);
        }
    }

    /// The next file to `read`. A `Location` entity can name more.
    pub fn next_file(&mut self) -> Option<String> {
        self.pending.pop_front()
    }

    /// The error names the file and its line.
    pub fn read(&mut self, path: &str, text: &str) -> Result<(), String> {
        for document in entity::documents(path, text)? {
            for target in entity::local_targets(&document) {
                self.want(joined_path(directory_of(path), target));
            }
            if let Some(entity) = Entity::of(&document, Some(path)) {
                if self.near_files.contains(path) {
                    self.near.insert(entity.reference.clone());
                }
                self.merge(entity);
            }
        }
        Ok(())
    }

    fn merge(&mut self, entity: Entity) {
        match self
            .entities
            .iter()
            .position(|known| known.reference == entity.reference)
        {
            Some(index) => self.entities[index].absorb(entity),
            None if self.entities.len() < MAX_ENTITIES => self.entities.push(entity),
            None => {}
        }
    }

    /// The changed services and the APIs that they provide come first.
    fn shown(&self) -> Vec<&Entity> {
        let near = || {
            self.entities
                .iter()
                .filter(|each| self.near.contains(&each.reference))
        };
        let first: BTreeSet<&String> = near()
            .flat_map(|each| each.provides.iter().chain([&each.reference]))
            .collect();
        let mut shown: Vec<&Entity> = self.entities.iter().collect();
        shown.sort_by_key(|each| !first.contains(&each.reference));
        shown.truncate(MAX_SHOWN);
        shown
    }

    /// A line an entity, for a model.
    pub fn lines(&self) -> Vec<String> {
        let line = |entity: &Entity| {
            let neighbours = self
                .entities
                .iter()
                .filter(|other| other.consumes.contains(&entity.reference));
            let mut entity = entity.clone();
            entity
                .consumers
                .extend(neighbours.map(|other| other.reference.clone()));
            entity.line()
        };
        self.shown().into_iter().map(line).collect()
    }
}
