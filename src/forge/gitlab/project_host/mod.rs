//! GitLab as the host of projects and groups.
