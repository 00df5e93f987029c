//! `review`, against fakes of GitHub and GitLab and against a real Gitea.

#[path = "../common/mod.rs"]
mod common;
mod fake;
mod fake_github;
mod fake_gitlab;
mod gitea;
mod repository;
mod scenarios;
