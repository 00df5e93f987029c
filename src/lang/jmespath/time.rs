//! Kyverno's functions on times.

use jiff::fmt::strtime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::kube::Duration;
use crate::yaml::Node;

const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";

/// The pieces of Go's reference time, each before any that it starts with.
#[rustfmt::skip]
const LAYOUT_PIECES: [(&str, &str); 24] = [
    ("2006", "%Y"), ("January", "%B"), ("Jan", "%b"), ("Monday", "%A"), ("Mon", "%a"), ("MST", "UTC"),
    ("Z07:00", "%:z"), ("-07:00", "%:z"), ("Z0700", "%z"), ("-0700", "%z"), (".999999999", ""), (".000", ""),
    ("01", "%m"), ("02", "%d"), ("_2", "%e"), ("03", "%I"), ("04", "%M"), ("05", "%S%.f"), ("06", "%y"), ("15", "%H"),
    ("PM", "%p"), ("1", "%m"), ("2", "%d"), ("3", "%I"),
];

#[derive(Clone, Copy)]
struct Time {
    instant: Timestamp,
    offset: Offset,
}

impl Time {
    fn utc(instant: Timestamp) -> Time {
        Time { instant, offset: Offset::UTC }
    }

    fn parse(layout: &str, text: &str) -> Option<Time> {
        let (mut format, mut rest) = (String::new(), layout);
        while let Some(first) = rest.chars().next() {
            let piece = LAYOUT_PIECES.iter().find(|(piece, _)| rest.starts_with(piece));
            let (taken, directive) = piece
                .copied()
                .unwrap_or((&rest[..first.len_utf8()], if first == '%' { "%%" } else { &rest[..first.len_utf8()] }));
            format += directive;
            rest = &rest[taken.len()..];
        }
        let zero = if layout.ends_with("Z0700") { "+0000" } else { "+00:00" };
        let text = match text.strip_suffix('Z').filter(|_| layout.contains("Z07")) {
            Some(local) => format!("{local}{zero}"),
            // Go takes a zone that it knows only by its name for UTC.
            None if layout.contains("MST") => {
                let is_zone =
                    |word: &str| (3..=4).contains(&word.len()) && word.bytes().all(|it| it.is_ascii_uppercase());
                text.split(' ').map(|word| if is_zone(word) { "UTC" } else { word }).collect::<Vec<_>>().join(" ")
            }
            None => text.to_owned(),
        };
        let parsed = strtime::parse(format, text).ok()?;
        let offset = parsed.offset().unwrap_or(Offset::UTC);
        Some(Time { instant: offset.to_timestamp(parsed.to_datetime().ok()?).ok()?, offset })
    }

    fn since(self, earlier: Time) -> Node {
        let nanos = self.instant.duration_since(earlier.instant).as_nanos();
        Duration(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64).to_string().into()
    }

    fn plus(self, nanos: i64) -> Option<Time> {
        Some(Time { instant: self.instant.checked_add(SignedDuration::from_nanos(nanos)).ok()?, ..self })
    }

    fn spelt(self) -> Node {
        let (minutes, local) = (self.offset.seconds().abs() / 60, self.offset.to_datetime(self.instant));
        let sign = if self.offset.is_negative() { '-' } else { '+' };
        let zone = if minutes == 0 { "Z".to_owned() } else { format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60) };
        format!("{}{zone}", local.strftime("%Y-%m-%dT%H:%M:%S")).into()
    }
}

pub(super) fn apply(name: &str, arguments: &[&str], now: Timestamp) -> Option<Node> {
    let time = |text| Time::parse(RFC_3339, text);
    let before = |earlier, later| Some(time(earlier)?.instant < time(later)?.instant);
    Some(match (name, arguments) {
        ("time_now" | "time_now_utc", []) => Time::utc(now).spelt(),
        ("time_utc", [text]) => Time::utc(time(text)?.instant).spelt(),
        ("time_add", [text, duration]) => time(text)?.plus(Duration::parse(duration)?.0)?.spelt(),
        ("time_truncate", [text, duration]) => {
            // Go counts from the year 1.
            const EPOCH: i128 = 62_135_596_800_000_000_000;
            let (time, unit) = (time(text)?, i128::from(Duration::parse(duration)?.0.max(1)));
            time.plus(-((time.instant.as_nanosecond() + EPOCH).rem_euclid(unit) as i64))?.spelt()
        }
        ("time_parse", [layout, text]) if layout.parse::<i64>().is_ok() => {
            Time::utc(Timestamp::from_second(text.parse().ok()?).ok()?).spelt()
        }
        ("time_parse", [layout, text]) => Time::parse(layout, text)?.spelt(),
        ("time_since", [layout, start, end]) => {
            let parse = |text| Time::parse(if layout.is_empty() { RFC_3339 } else { layout }, text);
            if end.is_empty() { Time::utc(now) } else { parse(end)? }.since(parse(start)?)
        }
        ("time_diff", [start, end]) => time(end)?.since(time(start)?),
        ("time_before", [one, other]) => before(one, other)?.into(),
        ("time_after", [one, other]) => before(other, one)?.into(),
        ("time_between", [text, start, end]) => (before(start, text)? & before(text, end)?).into(),
        ("time_to_cron", [text]) => {
            let time = time(text)?;
            time.offset.to_datetime(time.instant).strftime("%-M %-H %-d %-m %w").to_string().into()
        }
        _ => return None,
    })
}
