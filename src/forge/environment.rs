//! Finds the forge, the pull request and the token. Only flags and the variables of the process have a say in that,
//! never a file of the repository.

use std::path::PathBuf;

use serde::Deserialize;
use url::Url;

use super::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ForgeKind {
    Github,
    Gitlab,
    /// Gitea or Forgejo
    #[value(alias = "forgejo")]
    Gitea,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The pull request [default: from the CI environment]")]
pub struct Overrides {
    /// The kind of forge
    #[arg(long, value_enum, ignore_case = true)]
    forge: Option<ForgeKind>,
    /// The root of its API, such as https://git.example.com/api/v1
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
    /// OWNER/NAME, or on GitLab a project's id or path
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
    /// The number of the pull request or merge request
    #[arg(long, value_name = "NUMBER")]
    pull_request: Option<u64>,
    /// The token. Prefer the variable ADMITLINT_TOKEN: other users of a machine can see arguments
    #[arg(long, allow_hyphen_values = true)]
    token: Option<Token>,
}

#[derive(Debug)]
pub struct Target {
    pub kind: ForgeKind,
    pub api: Url,
    pub repository: String,
    pub number: u64,
    pub token: Token,
    /// Whether this is a job of the forge's own CI.
    pub is_own_ci: bool,
    /// A file of certificates to trust in place of the public ones.
    pub ca_file: Option<PathBuf>,
}

/// The variables of a process.
pub struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

#[derive(Deserialize)]
struct Event {
    pull_request: Numbered,
}

#[derive(Deserialize)]
struct Numbered {
    number: u64,
}

impl Environment<'_> {
    fn first(&self, names: &[&str]) -> Option<String> {
        names.iter().filter_map(|name| self.0(name)).map(|value| value.trim().to_owned()).find(|it| !it.is_empty())
    }

    /// Gitea's runner also sets GitHub's variables, so it is asked first.
    fn ci(&self) -> Option<ForgeKind> {
        let is_set = |names: &[&str]| self.first(names).is_some_and(|value| value == "true");
        if is_set(&["GITEA_ACTIONS", "FORGEJO_ACTIONS"]) {
            Some(ForgeKind::Gitea)
        } else if is_set(&["GITHUB_ACTIONS"]) {
            Some(ForgeKind::Github)
        } else {
            is_set(&["GITLAB_CI"]).then_some(ForgeKind::Gitlab)
        }
    }

    /// Whether the job's runner turns workflow commands into annotations.
    pub fn shows_annotations(&self) -> bool {
        matches!(self.ci(), Some(ForgeKind::Github | ForgeKind::Gitea))
    }

    pub fn job_summary(&self) -> Option<PathBuf> {
        self.first(&["GITHUB_STEP_SUMMARY"]).map(PathBuf::from)
    }

    /// The revision to compare with, as far as the job knows it without asking the forge.
    pub fn base(&self) -> Option<String> {
        match self.ci()? {
            ForgeKind::Gitlab => self.first(&["CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "CI_MERGE_REQUEST_DIFF_BASE_SHA"]),
            _ => self.first(&["GITHUB_BASE_REF"]).map(|branch| format!("origin/{branch}")),
        }
    }

    fn pull_request_of_workflow(&self) -> Option<u64> {
        let from_ref = || self.first(&["GITHUB_REF"])?.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok();
        let from_event = || {
            let event = std::fs::read(self.first(&["GITHUB_EVENT_PATH"])?).ok()?;
            Some(serde_json::from_slice::<Event>(&event).ok()?.pull_request.number)
        };
        from_ref().or_else(from_event)
    }

    /// One forge's token is never picked up for another.
    fn token(&self, kind: ForgeKind) -> Option<Token> {
        let names: &[&str] = match kind {
            ForgeKind::Github if self.ci() == Some(ForgeKind::Gitea) => &["GH_TOKEN"],
            ForgeKind::Github => &["GITHUB_TOKEN", "GH_TOKEN"],
            ForgeKind::Gitlab => &["GITLAB_TOKEN"],
            ForgeKind::Gitea if self.ci() == Some(kind) => &["GITEA_TOKEN", "FORGEJO_TOKEN", "GITHUB_TOKEN"],
            ForgeKind::Gitea => &["GITEA_TOKEN", "FORGEJO_TOKEN"],
        };
        self.first(&["ADMITLINT_TOKEN"]).or_else(|| self.first(names)).map(Token::from)
    }

    /// `None` if there is no forge or no token, so that nothing can be posted.
    pub fn target(&self, flags: &Overrides) -> Result<Option<Target>, String> {
        let Some(kind) = flags.forge.or(self.ci()) else {
            let names_pull_request =
                flags.api_url.is_some() || flags.repository.is_some() || flags.pull_request.is_some();
            return if names_pull_request { Err("pass --forge to say which forge that is".into()) } else { Ok(None) };
        };
        let token = flags.token.clone().filter(|token| !token.expose().is_empty()).or_else(|| self.token(kind));
        let Some(token) = token else { return Ok(None) };
        let is_own_ci = self.ci() == Some(kind);
        let (api, repository, number) = match kind {
            _ if !is_own_ci => (None, None, None),
            ForgeKind::Gitlab => (
                self.first(&["CI_API_V4_URL"]),
                self.first(&["CI_MERGE_REQUEST_PROJECT_ID", "CI_PROJECT_ID"]),
                self.first(&["CI_MERGE_REQUEST_IID"]).and_then(|number| number.parse().ok()),
            ),
            _ => (self.first(&["GITHUB_API_URL"]), self.first(&["GITHUB_REPOSITORY"]), self.pull_request_of_workflow()),
        };
        // There is no default, which would send the token of a self-hosted forge to the public one.
        let api = flags.api_url.clone().or(api).ok_or("can't tell where the forge is: pass --api-url")?;
        let repository =
            flags.repository.clone().or(repository).ok_or("can't tell the repository: pass --repository")?;
        let number = flags.pull_request.or(number).ok_or("this job is for no pull request: pass --pull-request")?;
        let ca_file = self.first(&["SSL_CERT_FILE", "CI_SERVER_TLS_CA_FILE"]).map(PathBuf::from);
        Ok(Some(Target { kind, api: api_url(&api)?, repository, number, token, is_own_ci, ca_file }))
    }
}

/// The message does not repeat the text, which may hold a password.
fn api_url(text: &str) -> Result<Url, String> {
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "https" | "http") && is_plain(url));
    url.ok_or("the API's URL has to start with https:// or http://, and hold no user, password or query".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(forge: Option<ForgeKind>, variables: &[(&str, &str)]) -> Result<Option<Target>, String> {
        let flags = Overrides { forge, api_url: None, repository: None, pull_request: None, token: None };
        let variable = |name: &str| variables.iter().rfind(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        Environment(&variable).target(&flags)
    }

    const WORKFLOW: [(&str, &str); 5] = [
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_API_URL", "https://forge.invalid/api"),
        ("GITHUB_REPOSITORY", "team/policies"),
        ("GITHUB_REF", "refs/pull/7/merge"),
        ("GITHUB_TOKEN", "s3cret\n"),
    ];

    #[test]
    fn a_workflow_on_forgejo_is_not_taken_for_one_on_github() {
        let found = target(None, &[&WORKFLOW[..], &[("FORGEJO_ACTIONS", "true")]].concat()).unwrap().unwrap();
        assert_eq!((found.kind, found.number, found.token.expose()), (ForgeKind::Gitea, 7, "s3cret"));
        assert!(!format!("{found:?}").contains("s3cret"));
    }

    #[test]
    fn the_token_of_one_forge_is_not_used_for_another() {
        assert!(target(Some(ForgeKind::Gitea), &WORKFLOW).unwrap().is_none());
        assert!(target(Some(ForgeKind::Gitlab), &WORKFLOW).unwrap().is_none());
        assert!(target(Some(ForgeKind::Github), &WORKFLOW[1..]).unwrap_err().contains("--api-url"));
    }

    #[test]
    fn a_url_with_a_password_is_refused_and_not_repeated() {
        let error = target(None, &[&WORKFLOW[..], &[("GITHUB_API_URL", "https://a:s3cret@forge.invalid")]].concat());
        assert!(!error.unwrap_err().contains("s3cret"));
    }
}
