//! GitLab as the host of one merge request.
