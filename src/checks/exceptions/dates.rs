//! Dates as people write them.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// In UTC, where the text gives an offset.
    On(Date),
    /// Day first or month first.
    Ambiguous(Date, Date),
    /// Such as `90d`.
    After(SignedDuration),
    /// A word that says that there is no date.
    Never,
    Unreadable,
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn read(text: &str) -> Reading {
    let text = text.trim();
    if let Ok(moment) = text.parse::<Timestamp>() {
        return Reading::On(day_of(moment));
    }
    let lowercase = text.to_lowercase();
    if matches!(
        &*lowercase,
        "" | "never" | "none" | "permanent" | "forever" | "indefinite" | "n/a" | "todo" | "tbd" | "false"
    ) {
        return Reading::Never;
    }
    duration(&lowercase).map(Reading::After).or_else(|| calendar_date(&lowercase)).unwrap_or(Reading::Unreadable)
}

pub fn is_in_months_or_years(text: &str) -> bool {
    let text = text.to_lowercase();
    duration(&text).is_some() && words(&text).any(|unit| unit.starts_with('y') || unit.starts_with("mo"))
}

pub fn day_of(moment: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(moment).date()
}

/// Runs of digits and runs of letters.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.as_bytes().chunk_by(|left, right| {
        left.is_ascii_digit() && right.is_ascii_digit() || left.is_ascii_alphabetic() && right.is_ascii_alphabetic()
    });
    runs.filter(|run| run[0].is_ascii_alphanumeric()).filter_map(|run| std::str::from_utf8(run).ok())
}

fn duration(text: &str) -> Option<SignedDuration> {
    let words: Vec<&str> = words(text).collect();
    let part = |pair: &[&str]| {
        let hours = |count: i64| count * 3600;
        let unit = match *pair.get(1)? {
            "s" => 1,
            "m" | "min" => 60,
            "h" | "hour" | "hours" => hours(1),
            "d" | "day" | "days" => hours(24),
            "w" | "week" | "weeks" => hours(24 * 7),
            "mo" | "month" | "months" => hours(24 * 30),
            "y" | "year" | "years" => hours(24 * 365),
            _ => return None,
        };
        Some(i64::from(pair[0].parse::<u32>().ok()?) * unit)
    };
    let seconds = words.chunks(2).try_fold(0i64, |sum, pair| sum.checked_add(part(pair)?));
    seconds.filter(|_| !words.is_empty()).map(SignedDuration::from_secs)
}

fn calendar_date(text: &str) -> Option<Reading> {
    let abbreviates = |word: &str, name: &str| word.len() >= 3 && name.starts_with(word);
    // A time of day may follow the date.
    let without_time =
        text.split_once(':').map_or(text, |(before, _)| before.trim_end_matches(|it: char| it.is_ascii_digit()));
    let is_filler = |word: &&str| {
        matches!(*word, "st" | "nd" | "rd" | "th" | "of" | "at" | "utc")
            || WEEKDAYS.iter().any(|day| abbreviates(word, day))
    };
    let words: Vec<&str> =
        words(without_time).filter(|word| !is_filler(word)).take_while(|word| *word != "t").collect();
    let month_named = |word: &str| Some(MONTHS.iter().position(|name| abbreviates(word, name))? as i8 + 1);
    let date = |year: &str, month: i8, day: &str| {
        Date::new(year.parse().ok().filter(|_| year.len() == 4)?, month, day.parse().ok()?).ok()
    };
    let numeric = |year, month: &str, day| date(year, month.parse().ok()?, day);
    let found = match words[..] {
        [digits] if digits.len() == 8 => numeric(&digits[..4], &digits[4..6], &digits[6..]),
        [year, month, day] if year.len() == 4 && year.parse::<u16>().is_ok() => {
            date(year, month_named(month).or(month.parse().ok())?, day)
        }
        [first, second, year] => match (month_named(first), month_named(second)) {
            (Some(month), None) => date(year, month, second),
            (None, Some(month)) => date(year, month, first),
            _ => match (numeric(year, second, first), numeric(year, first, second)) {
                (Some(day_first), Some(month_first)) if day_first != month_first => {
                    return Some(Reading::Ambiguous(day_first, month_first));
                }
                (day_first, month_first) => day_first.or(month_first),
            },
        },
        _ => None,
    };
    found.map(Reading::On)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn the_usual_spellings_give_the_same_day() {
        for text in [
            "2027-03-31",
            "2027-3-31",
            "2027/03/31",
            "2027.03.31",
            "20270331",
            "31 March 2027",
            "March 31st, 2027",
            "31-Mar-2027",
            "31.03.2027",
            "3/31/2027",
            "Wed, 31 Mar 2027 10:00:00 GMT",
            "2027-03-31 23:59",
            "2027-03-31T120000Z",
            "2027-03-31T12:00:00",
            "2027-04-01T01:00:00+02:00",
            " 2027-03-31t00:00:00z ",
        ] {
            assert_eq!(read(text), Reading::On(date(2027, 3, 31)), "{text}");
        }
    }

    #[test]
    fn what_is_no_certain_day_is_told_apart() {
        assert_eq!(read("03/04/2027"), Reading::Ambiguous(date(2027, 4, 3), date(2027, 3, 4)));
        assert_eq!(read("1h30m"), Reading::After(SignedDuration::from_mins(90)));
        assert_eq!(read("Never"), Reading::Never);
        for text in ["2027-02-30", "31/03/27", "Q2 2027", "March 2027", "after the migration", "é"] {
            assert_eq!(read(text), Reading::Unreadable, "{text}");
        }
    }

    #[test]
    fn any_day_reads_back_in_each_unambiguous_spelling() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let day = date(random.i16(2000..2100), random.i8(1..=12), random.i8(1..=28));
            for format in ["%Y-%m-%d", "%Y/%m/%d", "%-d %B %Y", "%b %-d, %Y", "%A %d %b %Y"] {
                assert_eq!(read(&day.strftime(format).to_string()), Reading::On(day));
            }
        }
    }
}
