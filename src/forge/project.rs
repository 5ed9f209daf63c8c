//! What the other commands need from the service that hosts a project or a group.
