//! What reconciling takes as given, and what that makes of each person's word.

use std::collections::BTreeMap;

use super::{FindingLocation, ReviewHistory};
use crate::config::DismissCritical;
use crate::decide::triage::ChangesSinceReview;
use crate::domain::{
    Change, DiffRefs, Finding, Note, Revision, Role, Rule, Severity, Thread, User,
};

#[derive(Clone, Copy)]
pub struct ReconcileInput<'a> {
    pub history: &'a ReviewHistory,
    pub change: &'a Change,
    pub revision: &'a Revision,
    pub since: &'a ChangesSinceReview,
    /// By finding id. A finding without a place has lost its code.
    pub places: &'a BTreeMap<String, FindingLocation>,
    /// `None` when the standards could not all be read.
    pub rules: Option<&'a [Rule]>,
    /// `None` for a change that is on no forge.
    pub refs: Option<&'a DiffRefs>,
    pub author: Option<&'a User>,
    /// The token's user, unless that may be a person.
    pub bot: Option<&'a User>,
    pub roles: &'a BTreeMap<u64, Role>,
    pub dismiss_critical: DismissCritical,
    pub max_comments: usize,
    /// The lowest grade that opens a thread.
    pub min_severity: Severity,
}

impl ReconcileInput<'_> {
    fn role(&self, user: &User) -> Role {
        self.roles.get(&user.id).copied().unwrap_or(Role::Outsider)
    }

    fn is_author(&self, user: &User) -> bool {
        self.author.is_some_and(|author| author.id == user.id)
    }

    /// The rule for dismissing a finding. `None` for an enforced rule's, which nobody may dismiss.
    pub(super) fn dismissal_rule(&self, finding: &Finding) -> Option<DismissCritical> {
        (!finding.is_enforced()).then_some(match finding.severity {
            Severity::Critical => self.dismiss_critical,
            Severity::Warning | Severity::Suggestion => DismissCritical::Author,
        })
    }

    pub(super) fn may_dismiss(&self, user: &User, finding: &Finding) -> bool {
        let (role, author) = (self.role(user), self.is_author(user));
        !finding.is_enforced() && self.dismiss_critical.allows(finding.severity, role, author)
    }

    /// How the coordinator is told who wrote a reply.
    pub(super) fn part_of(&self, note: &Note) -> &'static str {
        match self.role(&note.author) {
            _ if self.history.is_ours(note) => "you",
            _ if self.is_author(&note.author) => "author",
            Role::Maintainer => "maintainer",
            Role::Developer => "developer",
            Role::Guest => "guest",
            Role::Outsider => "outsider",
        }
    }

    pub(super) fn is_us(&self, user: &User, thread: &Thread) -> bool {
        let wrote_as_us = |note: &Note| note.author.id == user.id && self.history.is_ours(note);
        self.bot.is_some_and(|bot| bot.id == user.id) || thread.notes.iter().any(wrote_as_us)
    }

    /// The person who decided to resolve a thread: neither we nor a push.
    pub(super) fn resolver<'t>(&self, thread: &'t Thread) -> Option<&'t User> {
        let resolution = thread.resolved.as_ref()?;
        let by = resolution.by.as_ref()?;
        (!self.is_us(by, thread) && !resolution.by_push).then_some(by)
    }
}
