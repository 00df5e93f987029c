//! Picks the fields of reports out of a stream of keys and values, and holds no more than one report's results.

use jiff::Timestamp;

use super::{Entry, Reports, Word};
use crate::checks::exceptions::is_owner_key;
use crate::kube::{ApiVersion, Kind};
use crate::promote::workloads::Subject;
use crate::source::Text;

const GROUPS: [&str; 3] = ["wgpolicyk8s.io", "openreports.io", "policy.kubernetes.io"];
const MISSHAPEN: &str = "`results` must be a list of maps";

/// What a list or a map is.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Objects,
    Object,
    Metadata,
    Labels,
    Scope,
    Results,
    Result,
    Resources,
    Resource,
    Time,
    Properties,
    Ignored,
}

#[derive(Default)]
struct Reference {
    api_version: Text,
    subject: Subject,
    uid: Text,
}

impl Reference {
    fn set(&mut self, key: &str, text: &str) {
        *match key {
            "apiVersion" => &mut self.api_version,
            "kind" => &mut self.subject.kind,
            "name" => &mut self.subject.name,
            "namespace" => &mut self.subject.namespace,
            "uid" => &mut self.uid,
            _ => return,
        } = text.trim().into();
    }

    fn finish(self) -> (Subject, Text) {
        let group = match self.api_version.as_str() {
            "" => Kind::built_in(&self.subject.kind).map_or("", |kind| &kind.group),
            written => ApiVersion::parse(written).group,
        };
        (Subject { group: group.into(), ..self.subject }, self.uid)
    }
}

/// A report, a list, or something else.
#[derive(Default)]
struct Object {
    own: Reference,
    source: Text,
    owner: Text,
    scope: Option<(Subject, Text)>,
    has_items: bool,
    has_results: bool,
    /// Results that wait for a field that comes after them, as `scope` does.
    waiting: Vec<Entry>,
}

impl Object {
    /// The items of the API server's own lists have no type.
    fn is_report(&self) -> bool {
        let kind = &self.own.subject.kind;
        kind.is_empty() && self.has_results && !self.own.subject.name.is_empty()
            || kind.ends_with("Report") && GROUPS.contains(&ApiVersion::parse(&self.own.api_version).group)
    }

    fn complete(&self, entry: &mut Entry) {
        let Subject { name, namespace, .. } = &self.own.subject;
        if entry.subjects.is_empty() {
            let itself = || (Subject { name: name.clone(), ..Subject::default() }, Text::default());
            entry.subjects.push(self.scope.clone().unwrap_or_else(itself));
        }
        for (subject, _) in entry.subjects.iter_mut().filter(|(it, _)| it.namespace.is_empty()) {
            if Kind::built_in(&subject.kind).is_none_or(|kind| kind.namespaced) {
                subject.namespace = namespace.clone();
            }
        }
        for (own, shared) in [(&mut entry.origin.source, &self.source), (&mut entry.owner, &self.owner)] {
            if own.is_empty() {
                own.clone_from(shared);
            }
        }
    }
}

pub(super) struct Fields<'r> {
    reports: &'r mut Reports,
    owner_key: Option<&'r str>,
    places: Vec<Place>,
    key: Text,
    objects: Vec<Object>,
    entry: Entry,
    reference: Reference,
    /// Whether there was a report or a list.
    pub has_met_any: bool,
}

impl<'r> Fields<'r> {
    pub fn new(reports: &'r mut Reports, owner_key: Option<&'r str>) -> Fields<'r> {
        reports.begin_snapshot();
        let (key, entry, reference) = Default::default();
        Fields {
            reports,
            owner_key,
            places: Vec::new(),
            key,
            objects: Vec::new(),
            entry,
            reference,
            has_met_any: false,
        }
    }

    pub fn key(&mut self, key: &str) {
        self.key = key.into();
    }

    pub fn is_ignoring(&self) -> bool {
        self.places.last() == Some(&Place::Ignored)
    }

    pub fn open(&mut self, is_map: bool) -> Result<(), String> {
        let place = match (self.places.last(), self.key.as_str(), is_map) {
            (None | Some(Place::Objects), _, true) => Place::Object,
            (None | Some(Place::Objects), _, false) | (Some(Place::Object), "items", false) => Place::Objects,
            (Some(Place::Object), "metadata", true) => Place::Metadata,
            (Some(Place::Metadata), "labels", true) => Place::Labels,
            (Some(Place::Object), "scope", true) => Place::Scope,
            (Some(Place::Object), "results", false) => Place::Results,
            (Some(Place::Results), _, true) => Place::Result,
            (Some(Place::Result), "resources", false) => Place::Resources,
            (Some(Place::Resources), _, true) => Place::Resource,
            (Some(Place::Result), "timestamp", true) => Place::Time,
            (Some(Place::Result), "properties" | "data", true) => Place::Properties,
            (Some(Place::Object), "results", true) | (Some(Place::Results), ..) => return Err(MISSHAPEN.to_owned()),
            _ => Place::Ignored,
        };
        match (place, self.objects.last_mut()) {
            (Place::Object, _) => self.objects.push(Object::default()),
            (Place::Objects, Some(object)) => object.has_items = true,
            (Place::Results, Some(object)) => object.has_results = true,
            _ => {}
        }
        self.places.push(place);
        Ok(())
    }

    pub fn close(&mut self) -> Result<(), String> {
        match (self.places.pop(), self.objects.last_mut()) {
            (Some(Place::Resource), _) => self.entry.subjects.push(std::mem::take(&mut self.reference).finish()),
            (Some(Place::Scope), Some(object)) => object.scope = Some(std::mem::take(&mut self.reference).finish()),
            (Some(Place::Result), Some(object)) => {
                let mut entry = std::mem::take(&mut self.entry);
                let is_whole = !entry.subjects.is_empty() && !entry.origin.source.is_empty();
                if is_whole && object.is_report() && !object.own.subject.name.is_empty() {
                    object.complete(&mut entry);
                    self.reports.add(&entry);
                } else {
                    object.waiting.push(entry);
                }
            }
            (Some(Place::Object), _) => return self.close_object(),
            _ => {}
        }
        Ok(())
    }

    fn close_object(&mut self) -> Result<(), String> {
        let Some(mut object) = self.objects.pop() else { return Ok(()) };
        if object.is_report() {
            self.reports.reports += 1;
            self.has_met_any = true;
            for mut entry in std::mem::take(&mut object.waiting) {
                object.complete(&mut entry);
                self.reports.add(&entry);
            }
        } else if object.has_items {
            // Dumps that were joined into one stream stay apart.
            self.reports.begin_snapshot();
            self.has_met_any = true;
        } else if object.has_results {
            let Reference { api_version, subject, .. } = object.own;
            return Err(format!(
                "`{:.60}` of `{api_version:.60}` has results but is no known type of report; it ends",
                subject.kind
            ));
        }
        Ok(())
    }

    /// Any scalar but null.
    pub fn value(&mut self, text: &str) -> Result<(), String> {
        let (Some(place), Some(object)) = (self.places.last(), self.objects.last_mut()) else { return Ok(()) };
        let (entry, key) = (&mut self.entry, self.key.as_str());
        let plausible = |seconds: &i64| *seconds > 0 && Timestamp::from_second(*seconds).is_ok();
        match (place, key) {
            (Place::Object, "apiVersion" | "kind") | (Place::Metadata, "name" | "namespace") => {
                object.own.set(key, text)
            }
            (Place::Object, "source") => object.source = text.into(),
            (Place::Object, "results") | (Place::Results, _) => return Err(MISSHAPEN.to_owned()),
            (Place::Scope | Place::Resource, _) => self.reference.set(key, text),
            (Place::Result, "source") => entry.origin.source = text.into(),
            (Place::Result, "policy") => entry.origin.policy = text.trim().into(),
            (Place::Result, "rule") => entry.origin.rule = text.trim().into(),
            (Place::Result, "message") => entry.message = text.into(),
            (Place::Result, "result" | "status") => entry.word = word(text)?,
            (Place::Result, "timestamp") => {
                entry.seconds = text.parse().ok().map(Timestamp::as_second).filter(plausible)
            }
            (Place::Time, "seconds") => entry.seconds = text.parse().ok().map(|it: f64| it as i64).filter(plausible),
            (Place::Properties, "binding") => entry.origin.binding = text.into(),
            (Place::Properties, "exception" | "exceptions") => entry.exceptions = text.into(),
            (Place::Properties, "evaluated") => entry.is_unevaluated = text == "false",
            (Place::Properties, _) if is_owner_key(key, self.owner_key) => entry.owner = text.into(),
            (Place::Labels, _) if is_owner_key(key, self.owner_key) => object.owner = text.into(),
            _ => {}
        }
        Ok(())
    }
}

fn word(text: &str) -> Result<Word, String> {
    let words = [
        ("pass", Word::Pass),
        ("fail", Word::Fail),
        ("warn", Word::Warn),
        ("error", Word::Error),
        ("skip", Word::Skip),
        ("", Word::Unstated),
    ];
    let found = words.into_iter().find(|(name, _)| text.trim().eq_ignore_ascii_case(name));
    found.map(|(_, word)| word).ok_or_else(|| format!("the result `{text:.40}` is not pass, fail, warn, error or skip"))
}
