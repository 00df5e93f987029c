use jiff::Timestamp;
use jiff::civil::Date;

use super::dates::{self, Reading};
use super::need;
use super::notes::{Notes, is_exception};
use crate::checks::Context;
use crate::config::ExceptionSettings;
use crate::model::Document;
use crate::source::words::count;
use crate::source::{Edit, Span};
use crate::yaml::Node;
use crate::yaml::edit::{self, New};

const TTL_LABEL: &str = "cleanup.kyverno.io/ttl";
const DEFAULT_EXPIRY_KEY: &str = "expires";

const EXPIRY_KEYS: [&str; 17] = [
    "expires",
    "expiresat",
    "expireson",
    "expiresafter",
    "expire",
    "expireat",
    "expireon",
    "expiry",
    "expirydate",
    "expiryat",
    "expiration",
    "expirationdate",
    "expirationtime",
    "expirationtimestamp",
    "validuntil",
    "validthrough",
    "notafter",
];

/// When an exception ends, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    On(Date),
    /// It is no certain date, or a template decides it.
    Unreadable,
    Never,
}

pub fn end_of(document: &Document, settings: &ExceptionSettings) -> End {
    let (stated, open) = expiries(document, settings).unwrap_or_default();
    let ends = stated.iter().map(|expiry| match expiry.reading {
        Reading::On(date) => End::On(date),
        Reading::Ambiguous(..) | Reading::Unreadable => End::Unreadable,
        Reading::After(_) | Reading::Never => End::Never,
    });
    ends.chain(open.then_some(End::Unreadable)).min().unwrap_or(End::Never)
}

/// The day that a date, or a time from today such as `30d`, stands for.
pub fn day_meant(text: &str, today: Date) -> Option<Date> {
    match dates::read(text) {
        Reading::On(date) => Some(date),
        Reading::After(duration) => today.checked_add(duration).ok(),
        _ => None,
    }
}

struct Expiry {
    span: Span,
    reading: Reading,
}

/// Every stated expiry, and whether there may be one that can't be seen.
fn expiries(document: &Document, settings: &ExceptionSettings) -> Option<(Vec<Expiry>, bool)> {
    let root = Some(document).filter(|it| is_exception(it))?.root();
    let Notes { mut values, open } = Notes::of(document, settings.expiry_key.as_deref(), &EXPIRY_KEYS);
    values.extend(
        [root.at("spec.expiresAt"), root.at("metadata.labels").get(TTL_LABEL)].into_iter().filter(|it| !it.is_absent()),
    );
    let created = root.at("metadata.creationTimestamp").as_str().and_then(|text| text.parse::<Timestamp>().ok());
    let is_unknown = |node: &&Node| node.is_unknown() || node.as_str().is_some_and(|text| text.contains("{{"));
    let expiry = |node: &Node| {
        let reading = match (dates::read(node.as_str().unwrap_or(document.file.slice(node.span))), created) {
            (Reading::After(duration), Some(created)) => {
                created.checked_add(duration).map_or(Reading::Unreadable, |end| Reading::On(dates::day_of(end)))
            }
            (reading, _) => reading,
        };
        Expiry { span: node.span, reading }
    };
    Some((
        values.iter().filter(|node| !is_unknown(node)).map(|node| expiry(node)).collect(),
        open || values.iter().any(is_unknown),
    ))
}

/// The earliest date on which an exception says that it expires.
pub fn expiry_date(document: &Document, settings: &ExceptionSettings) -> Option<(Span, Date)> {
    let dated = expiries(document, settings)?.0.into_iter().filter_map(|expiry| match expiry.reading {
        Reading::On(date) => Some((expiry.span, date)),
        _ => None,
    });
    dated.min_by_key(|(_, date)| *date)
}

/// The earliest date, with the days until it.
fn deadline(context: &Context) -> Option<(Span, Date, i32)> {
    let (span, date) = expiry_date(context.document, &context.settings.config.exceptions)?;
    Some((span, date, context.settings.today.until(date).ok()?.get_days()))
}

pub fn expiry_key(settings: &ExceptionSettings) -> &str {
    settings.expiry_key.as_deref().unwrap_or(DEFAULT_EXPIRY_KEY)
}

/// Adds an expiry annotation with a date that a person chose.
pub fn expiry_edit(document: &Document, settings: &ExceptionSettings, date: &str) -> Option<Edit> {
    edit::insert(&document.file, document.root(), &["metadata", "annotations", expiry_key(settings)], New::text(date))
}

pub fn missing_expiry(context: &mut Context) {
    let Some((stated, false)) = expiries(context.document, &context.settings.config.exceptions) else { return };
    if stated.iter().any(|expiry| !matches!(expiry.reading, Reading::After(_) | Reading::Never)) {
        return;
    }
    let relative = stated.iter().find(|expiry| matches!(expiry.reading, Reading::After(_)));
    let (span, message) = match (relative, stated.first()) {
        (Some(expiry), _) => {
            (expiry.span, "this duration starts again whenever the exception is re-created, so it is no expiry")
        }
        (None, never) => {
            let span = never.map_or(context.document.name_span(), |expiry| expiry.span);
            (span, "this exception has no expiry, so it stays until somebody remembers it")
        }
    };
    let help = match relative {
        Some(_) => "write a date, as YYYY-MM-DD".to_owned(),
        None => format!(
            "add the annotation `{}` with a date, as YYYY-MM-DD: for a lasting need, that of its next review",
            expiry_key(&context.settings.config.exceptions)
        ),
    };
    let is_lasting = relative.is_none() && need::is_lasting(context);
    context.report(span, message).advice_if(is_lasting).help(help).identified_by("");
}

pub fn invalid_expiry(context: &mut Context) {
    let ttl = context.document.root().at("metadata.labels").get(TTL_LABEL);
    if is_exception(context.document) && ttl.as_str().is_some_and(dates::is_in_months_or_years) {
        context
            .report(ttl.span, "Kyverno knows no unit above weeks, so this label never removes the exception")
            .help("write a date, as YYYY-MM-DD");
    }
    for Expiry { span, reading } in
        expiries(context.document, &context.settings.config.exceptions).map(|(stated, _)| stated).unwrap_or_default()
    {
        match reading {
            Reading::Ambiguous(day_first, month_first) => {
                let [one, other] = [day_first, month_first].map(|date| date.strftime("%-d %B %Y"));
                context
                    .report(span, format!("this expiry is ambiguous: it could be {one} or {other}"))
                    .help(format!("write {day_first} or {month_first}"));
            }
            Reading::Unreadable => drop(
                context
                    .report(span, "this expiry is not a date, so it can never come due")
                    .help("write it as YYYY-MM-DD"),
            ),
            _ => {}
        }
    }
}

pub fn expired(context: &mut Context) {
    if let Some((span, date, days @ ..0)) = deadline(context) {
        context
            .report(
                span,
                format!("this exception expired on {date}, {} ago", count(days.unsigned_abs() as usize, "day")),
            )
            .help("remove it, or review it and set a new date")
            .identified_by(date);
    }
}

pub fn expiring_soon(context: &mut Context) {
    let soon = 0..=i32::from(context.settings.config.exceptions.expiring_soon_days);
    if let Some((span, date, days)) = deadline(context).filter(|(_, _, days)| soon.contains(days)) {
        let when =
            if days == 0 { "today".to_owned() } else { format!("in {}", count(days.unsigned_abs() as usize, "day")) };
        context
            .report(span, format!("this exception expires on {date}, {when}"))
            .help("mend the workload, or review the exception and set a new date")
            .identified_by(date);
    }
}

pub fn too_far(context: &mut Context) {
    let most = context.settings.config.exceptions.max_days;
    // An earlier date may come from a template.
    let is_certain = expiries(context.document, &context.settings.config.exceptions)
        .is_some_and(|(_, open)| !open || context.document.partial);
    if let Some((span, date, days)) = deadline(context).filter(|(_, _, days)| is_certain && *days > i32::from(most)) {
        context
            .report(span, format!("this exception expires on {date}, {days} days from now, which is as good as never"))
            .help(format!("choose a date within {most} days, or raise `exceptions.max-days` in lint.toml"))
            .identified_by(date);
    }
}
