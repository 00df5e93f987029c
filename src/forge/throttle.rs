//! How long a forge asks its clients to wait.

use std::time::Duration;

use jiff::Timestamp;
use ureq::http::{HeaderMap, StatusCode};

pub(super) fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    number(headers, "retry-after").map(Duration::from_secs)
}

/// The time to wait, if a reply says that a rate limit kept the request from being carried out.
pub(super) fn wait(
    status: StatusCode,
    headers: &HeaderMap,
    body: &str,
    retries: u32,
    now: Timestamp,
) -> Option<Duration> {
    let either = |names: [&str; 2]| names.iter().find_map(|name| number(headers, name));
    let is_spent = either(["x-ratelimit-remaining", "ratelimit-remaining"]) == Some(0);
    let names_limit = || is_spent || headers.contains_key("retry-after") || body.to_lowercase().contains("rate limit");
    if status != StatusCode::TOO_MANY_REQUESTS && !(status == StatusCode::FORBIDDEN && names_limit()) {
        return None;
    }
    let reset = either(["x-ratelimit-reset", "ratelimit-reset"]).filter(|_| is_spent);
    let until_reset =
        reset.map(|reset| Duration::from_secs(reset.saturating_sub(now.as_second().unsigned_abs()).max(1)));
    Some(retry_after(headers).or(until_reset).unwrap_or(Duration::from_secs(60 << retries)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(status: u16, headers: &[(&'static str, &str)], body: &str, retries: u32) -> Option<u64> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let (status, now) = (StatusCode::from_u16(status).unwrap(), Timestamp::from_second(1000).unwrap());
        wait(status, &headers, body, retries, now).map(|wait| wait.as_secs())
    }

    #[test]
    fn retry_after_wins_then_the_reset_then_a_growing_minute() {
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1030"), ("retry-after", "5")];
        assert_eq!(seconds(403, &spent, "", 0), Some(5));
        assert_eq!(seconds(403, &spent[..2], "", 0), Some(30));
        assert_eq!(seconds(403, &spent[1..2], "You have exceeded a secondary rate limit", 0), Some(60));
        assert_eq!(seconds(429, &[], "", 1), Some(120));
    }

    #[test]
    fn a_lack_of_permission_is_no_reason_to_wait() {
        assert_eq!(seconds(403, &[("x-ratelimit-remaining", "9")], "Resource not accessible by integration", 0), None);
    }
}
