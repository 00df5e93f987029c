//! What `promote` and `exceptions` share: their formats and their dates.

use std::io::{self, Write};

use jiff::civil::Date;

use super::failure::Failure;
use super::reports::ReportFormat;
use crate::checks::Settings;
use crate::checks::exceptions::day_meant;
use crate::output::{self, RolloutFormat, Style};
use crate::promote::Rollout;

impl ReportFormat for RolloutFormat {
    type Results = Rollout;

    fn write(self, out: &mut dyn Write, rollout: &Rollout, style: Style) -> io::Result<()> {
        output::write_rollout(out, self, rollout, style)
    }
}

/// The day that an option's value stands for.
pub fn day(option: &str, text: &str, today: Date) -> Result<Date, Failure> {
    day_meant(text, today).ok_or_else(|| {
        Failure::new(format!("{option} can't read `{text}`"))
            .help("write a date as YYYY-MM-DD, or a time such as 30d or 6w")
    })
}

/// The day up to which lint.toml calls an expiry soon.
pub fn soon(settings: &Settings) -> Date {
    let days = i64::from(settings.config.exceptions.expiring_soon_days);
    settings.today.saturating_add(jiff::SignedDuration::from_hours(days * 24))
}
