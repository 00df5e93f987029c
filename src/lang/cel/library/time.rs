//! Timestamps and durations.

use std::fmt;

use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::{Answer, Call, invalid};
use crate::lang::cel::value::Evaluated;
use crate::lang::cel::value::Value::{self, *};
use crate::lang::{Fault, regex};

const SECOND: i64 = 1_000_000_000;

/// The start of the year 1, in seconds.
pub const EARLIEST: i64 = -62_135_596_800;

/// An instant, and the offset that it was written with.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub instant: jiff::Timestamp,
    pub offset: Offset,
}

impl Moment {
    pub fn utc(instant: jiff::Timestamp) -> Moment {
        Moment { instant, offset: Offset::UTC }
    }

    pub fn parse(text: &str) -> Option<Moment> {
        let syntax = regex(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d([.,]\d+)?(Z|[+-]\d\d:\d\d)$").ok()?;
        let offset = match syntax.captures(text)?.get(2)?.as_str() {
            "Z" => Offset::UTC,
            written => offset_of(written)?,
        };
        Some(Moment { instant: text.parse().ok()?, offset })
    }

    pub fn shifted(self, nanos: i128) -> Evaluated {
        let nanos = self.instant.as_nanosecond() + nanos;
        let range = i128::from(EARLIEST) * i128::from(SECOND)..=jiff::Timestamp::MAX.as_nanosecond();
        let instant = range.contains(&nanos).then(|| jiff::Timestamp::from_nanosecond(nanos).ok()).flatten();
        Ok(Timestamp(Moment { instant: instant.ok_or_else(|| Fault::error("timestamp overflow"))?, ..self }))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.offset {
            Offset::UTC => self.instant.fmt(formatter),
            offset => self.instant.display_with_offset(offset).fmt(formatter),
        }
    }
}

fn offset_of(text: &str) -> Option<Offset> {
    let (hours, minutes) = text.split_once(':')?;
    let (hours, minutes) = (i32::from(hours.parse::<i8>().ok()?), i32::from(minutes.parse::<u8>().ok()?));
    Offset::from_seconds((hours * 60 + if text.starts_with('-') { -minutes } else { minutes }) * 60).ok()
}

pub fn call(call: &Call) -> Answer {
    let ("", name, arguments) = call.parts() else { return Ok(None) };
    Ok(Some(match (name, arguments) {
        ("timestamp", [value @ Timestamp(_)]) | ("duration", [value @ Duration(_)]) => value.clone(),
        ("timestamp", [Str(text)]) => Moment::parse(text).ok_or_else(|| invalid("a timestamp"))?.shifted(0)?,
        ("timestamp", [Int(seconds)]) => {
            Moment::utc(jiff::Timestamp::UNIX_EPOCH).shifted(i128::from(*seconds) * i128::from(SECOND))?
        }
        ("duration", [Str(text)]) => {
            Duration(crate::kube::Duration::parse(text).ok_or_else(|| invalid("a duration"))?.0)
        }
        ("getHours", [Duration(nanos)]) => Int(nanos / (3600 * SECOND)),
        ("getMinutes", [Duration(nanos)]) => Int(nanos / (60 * SECOND)),
        ("getSeconds", [Duration(nanos)]) => Int(nanos / SECOND),
        ("getMilliseconds", [Duration(nanos)]) => Int(nanos / 1_000_000),
        (_, [Timestamp(moment)]) => return Ok(part(name, Offset::UTC.to_datetime(moment.instant))),
        (_, [Timestamp(moment), Str(zone)]) => {
            let offset = if matches!(zone.as_str(), "UTC" | "") { Some(Offset::UTC) } else { offset_of(zone) };
            let offset = offset.ok_or_else(|| Fault::needs(format!("the rules of the time zone `{zone}`")))?;
            return Ok(part(name, offset.to_datetime(moment.instant)));
        }
        _ => return Ok(None),
    }))
}

fn part(name: &str, time: DateTime) -> Option<Value> {
    Some(Int(match name {
        "getFullYear" => time.year().into(),
        "getMonth" => (time.month() - 1).into(),
        "getDayOfYear" => (time.day_of_year() - 1).into(),
        "getDayOfMonth" => (time.day() - 1).into(),
        "getDate" => time.day().into(),
        "getDayOfWeek" => time.weekday().to_sunday_zero_offset().into(),
        "getHours" => time.hour().into(),
        "getMinutes" => time.minute().into(),
        "getSeconds" => time.second().into(),
        "getMilliseconds" => time.millisecond().into(),
        _ => return None,
    }))
}
