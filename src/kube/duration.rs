//! Durations as Go spells them, such as `1h30m`.

use std::fmt;

const SECOND: u64 = 1_000_000_000;
const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1000),
    ("µs", 1000),
    ("μs", 1000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

/// In nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(pub i64);

impl Duration {
    pub fn parse(text: &str) -> Option<Duration> {
        let is_number = |character: char| character.is_ascii_digit() || character == '.';
        let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
        if rest == "0" || rest.is_empty() {
            return (rest == "0").then_some(Duration(0));
        }
        let mut total = 0i64;
        while !rest.is_empty() {
            let (number, after) = rest.split_at(rest.find(|it| !is_number(it))?);
            let (unit, after) = after.split_at(after.find(is_number).unwrap_or(after.len()));
            let unit = UNITS.iter().find(|(name, _)| *name == unit)?.1 as i64;
            let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
            number.parse::<f64>().ok()?;
            let whole = if whole.is_empty() { 0 } else { whole.parse::<i64>().ok()? };
            let fraction = (fraction.parse::<f64>().unwrap_or(0.0) * unit as f64).round() as i64;
            total = total.checked_add(whole.checked_mul(unit)?)?.checked_add(fraction)?;
            rest = after;
        }
        Some(Duration(if text.starts_with('-') { -total } else { total }))
    }

    pub fn from_seconds(seconds: f64) -> Duration {
        Duration((seconds * SECOND as f64) as i64)
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / SECOND as f64
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (sign, nanos) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        let (hours, minutes) = (nanos / (3600 * SECOND), nanos / (60 * SECOND) % 60);
        let seconds = (nanos % (60 * SECOND)) as f64 / SECOND as f64;
        match nanos {
            1..1000 => write!(formatter, "{sign}{nanos}ns"),
            1000..1_000_000 => write!(formatter, "{sign}{}µs", nanos as f64 / 1e3),
            1_000_000..SECOND => write!(formatter, "{sign}{}ms", nanos as f64 / 1e6),
            _ if hours > 0 => write!(formatter, "{sign}{hours}h{minutes}m{seconds}s"),
            _ if minutes > 0 => write!(formatter, "{sign}{minutes}m{seconds}s"),
            _ => write!(formatter, "{sign}{seconds}s"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_spelt_as_in_go() {
        let spelt = ["90m", "1.5s", "-300ms", "0", ".5h"].map(|it| Duration::parse(it).unwrap().to_string());
        assert_eq!(spelt, ["1h30m0s", "1.5s", "-300ms", "0s", "30m0s"]);
        assert_eq!(["5", "1d", "m", "", "1h2"].map(Duration::parse), [None; 5]);
    }
}
