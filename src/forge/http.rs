//! Requests to a forge's API. The token is sent to the API's own scheme, host and port, and nowhere else.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderValue, Method, Request, Response, StatusCode};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use url::{Host, Url};

use super::{Error, Target, Token, throttle};

const MAX_ATTEMPTS: u32 = 4;
const MAX_REDIRECTS: usize = 3;
const MAX_PAGES: usize = 1000;
const MAX_REPLY_BYTES: u64 = 64 << 20;
/// All of a run's waiting together.
const MAX_WAIT: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Client {
    agent: Agent,
    api: Url,
    credential: (&'static str, HeaderValue),
    token: Token,
    waited: Cell<Duration>,
}

/// A URL below another. Each segment is escaped, slashes included.
pub(super) fn below(base: &Url, segments: &[&dyn ToString]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments.iter().map(|segment| segment.to_string()));
    }
    url
}

/// `repos/OWNER/NAME`, as GitHub and Gitea have it.
pub(super) fn repository_url(target: &Target) -> Result<Url, Error> {
    let parts = target.repository.split_once('/').filter(|(owner, name)| !owner.is_empty() && !name.is_empty());
    let (owner, name) = parts.ok_or_else(|| Error::Failed("the repository has to be given as OWNER/NAME".into()))?;
    Ok(below(&target.api, &[&"repos", &owner, &name]))
}

fn agent(target: &Target) -> Result<Agent, Error> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but its successor adds AWS-LC to the build")]
    let provider = rustls::crypto::ring::default_provider();
    let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(provider));
    if let Some(path) = &target.ca_file {
        let pem =
            std::fs::read(path).map_err(|error| Error::Failed(format!("can't read {}: {error}", path.display())))?;
        let certificate = |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
        tls = tls.root_certs(RootCerts::Specific(Arc::new(parse_pem(&pem).filter_map(certificate).collect())));
    }
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(Some(TIMEOUT))
        .user_agent(concat!("admitlint/", env!("CARGO_PKG_VERSION")));
    let is_loopback = match target.api.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    Ok(if is_loopback { config.proxy(None) } else { config }.build().new_agent())
}

impl Client {
    /// The token goes in `header`, after `prefix`.
    pub fn new(target: &Target, header: &'static str, prefix: &str) -> Result<Client, Error> {
        let mut value = HeaderValue::from_str(&format!("{prefix}{}", target.token.expose()))
            .map_err(|_| Error::Failed("the token holds a character that no token has".into()))?;
        value.set_sensitive(true);
        let (api, token) = (target.api.clone(), target.token.clone());
        Ok(Client { agent: agent(target)?, api, credential: (header, value), token, waited: Cell::default() })
    }

    pub fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, Error> {
        self.parse(url, &self.text(url)?)
    }

    pub fn text(&self, url: &Url) -> Result<String, Error> {
        Ok(self.send(&Method::GET, url, None, true)?.into_body())
    }

    /// Every page of a list. The headers only tell whether there is more: a URL in them is never followed.
    pub fn list<T: DeserializeOwned>(&self, url: &Url, page_size: (&str, usize)) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        for page in 1..=MAX_PAGES {
            let mut url = url.clone();
            url.query_pairs_mut()
                .append_pair(page_size.0, &page_size.1.to_string())
                .append_pair("page", &page.to_string());
            let reply = self.send(&Method::GET, &url, None, true)?;
            let found: Vec<T> = self.parse(&url, reply.body())?;
            let (headers, is_empty) = (reply.headers(), found.is_empty());
            items.extend(found);
            let links_on =
                headers.get_all("link").iter().any(|it| it.to_str().is_ok_and(|it| it.contains("rel=\"next\"")));
            let counts_more =
                throttle::number(headers, "x-total-count").is_some_and(|total| total > items.len() as u64);
            if !(links_on || counts_more && !is_empty) {
                return Ok(items);
            }
        }
        Err(Error::Failed(format!("{} is longer than the limit of {MAX_PAGES} pages", url.path())))
    }

    /// A `POST` that only reads, and so may be repeated.
    pub fn query<T: DeserializeOwned>(&self, url: &Url, body: &Value) -> Result<T, Error> {
        self.parse(url, self.send(&Method::POST, url, Some(body), true)?.body())
    }

    /// Not repeated when the outcome is in doubt, because that could post twice.
    pub fn create(&self, url: &Url, body: &Value) -> Result<(), Error> {
        self.send(&Method::POST, url, Some(body), false).map(drop)
    }

    pub fn update(&self, method: &Method, url: &Url, body: &Value) -> Result<(), Error> {
        self.send(method, url, Some(body), true).map(drop)
    }

    pub fn delete(&self, url: &Url) -> Result<(), Error> {
        self.send(&Method::DELETE, url, None, true).map(drop)
    }

    fn parse<T: DeserializeOwned>(&self, url: &Url, text: &str) -> Result<T, Error> {
        let unexpected = |error| self.token.hide(&format!("{} is not what a forge's API answers: {error}", url.path()));
        serde_json::from_str(text).map_err(|error| Error::Failed(unexpected(error)))
    }

    fn send(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
        is_repeatable: bool,
    ) -> Result<Response<String>, Error> {
        let body = body.map(Value::to_string);
        let describe = |problem: &str| self.token.hide(&format!("{method} {}: {problem}", url.path()));
        let mut retries = 0;
        loop {
            let backoff = Duration::from_secs(1 << retries);
            let (wait, problem, is_in_doubt) = match self.exchange(method, url, body.as_deref()) {
                Ok(reply) if reply.status().is_success() => return Ok(reply),
                // What is gone needs no deleting.
                Ok(reply) if reply.status() == StatusCode::NOT_FOUND && method == Method::DELETE => return Ok(reply),
                Ok(reply) => {
                    let (status, headers, problem) = (reply.status(), reply.headers(), self.problem(&reply));
                    match throttle::wait(status, headers, reply.body(), retries, jiff::Timestamp::now()) {
                        Some(wait) => (wait, format!("the rate limit was reached ({problem})"), false),
                        None if status.is_server_error() => {
                            (throttle::retry_after(headers).unwrap_or(backoff), problem, true)
                        }
                        None => return Err(refusal(status, describe(&problem))),
                    }
                }
                Err(error @ ureq::Error::BodyExceedsLimit(_)) => {
                    return Err(Error::Rejected(describe(&error.to_string())));
                }
                Err(error) => (backoff, error.to_string(), true),
            };
            retries += 1;
            self.waited.set(self.waited.get().saturating_add(wait));
            if retries == MAX_ATTEMPTS || self.waited.get() > MAX_WAIT {
                return Err(Error::Failed(describe(&problem)));
            }
            std::thread::sleep(wait);
            if is_in_doubt && !is_repeatable {
                return Err(Error::Uncertain(describe(&problem)));
            }
        }
    }

    /// One request, with the redirects that stay on the forge. Any other redirect is returned as the reply.
    fn exchange(&self, method: &Method, url: &Url, body: Option<&str>) -> Result<Response<String>, ureq::Error> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = Request::builder().method(method).uri(url.as_str());
            let request = request.header(self.credential.0, &self.credential.1).header("accept", "application/json");
            let reply = match body {
                Some(body) => self.agent.run(request.header("content-type", "application/json").body(body)?)?,
                None => self.agent.run(request.body(())?)?,
            };
            let keeps_method = matches!(reply.status().as_u16(), 307 | 308) || method == Method::GET;
            let next = reply.headers().get("location").and_then(|it| url.join(it.to_str().ok()?).ok());
            match next
                .filter(|next| reply.status().is_redirection() && keeps_method && next.origin() == self.api.origin())
            {
                Some(next) => url = next,
                None => {
                    let (head, body) = reply.into_parts();
                    let bytes = body.into_with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
                    return Ok(Response::from_parts(head, String::from_utf8_lossy(&bytes).into_owned()));
                }
            }
        }
        Err(ureq::Error::TooManyRedirects)
    }

    fn problem(&self, reply: &Response<String>) -> String {
        const MAX_CHARACTERS: usize = 300;
        if reply.status().is_redirection() {
            return format!("{}, which is not followed away from the forge's own host", reply.status());
        }
        let body: Value = serde_json::from_str(reply.body()).unwrap_or_default();
        let parts = ["message", "error", "errors"].into_iter().filter_map(|key| body.get(key));
        let said: String = parts.map(|part| format!(" {part}")).collect();
        format!("{}{}", reply.status(), self.token.hide(&said).chars().take(MAX_CHARACTERS).collect::<String>())
    }
}

fn refusal(status: StatusCode, message: String) -> Error {
    match status.as_u16() {
        403 | 404 => Error::Denied(message),
        400 | 406 | 413 | 422 => Error::Rejected(message),
        401 => Error::Failed(format!("{message}: the forge does not accept the token")),
        _ => Error::Failed(message),
    }
}
