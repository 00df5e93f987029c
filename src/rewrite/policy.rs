//! Rewrites one policy: joins its rules' drafts into policies, and keeps those that verification bears out.

use super::verification::Verified;
use super::{Rewrite, Rewriter, remainder};
use crate::checks::digest;
use crate::convert::{self, Decline, Dialect, Draft, Part};
use crate::source::{Finding, Severity, Span};
use crate::yaml::to_yaml;

/// Rules that come out as the same policies.
#[derive(Clone)]
struct Group {
    /// Each with its index and the place of its name.
    rules: Vec<(Option<usize>, Span)>,
    drafts: Vec<Draft>,
}

impl Group {
    fn joined(singles: &[Group]) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for single in singles {
            let with = |group: &Group| {
                let pairs =
                    group.drafts.iter().zip(&single.drafts).filter(|_| group.drafts.len() == single.drafts.len());
                let drafts: Vec<Draft> = pairs.map(|(draft, added)| draft.joined(added)).collect::<Option<_>>()?;
                (!drafts.is_empty()).then(|| Group { rules: [&group.rules[..], &single.rules].concat(), drafts })
            };
            match groups.iter().enumerate().find_map(|(index, group)| Some((index, with(group)?))) {
                Some((index, joined)) => groups[index] = joined,
                None => groups.push(single.clone()),
            }
        }
        groups
    }
}

impl Rewriter<'_> {
    pub(super) fn rewrite(&self, parts: Vec<Part>) -> Rewrite {
        let mut rewrite = Rewrite { name: self.base_name(), ..Rewrite::default() };
        let mut singles = Vec::new();
        for Part { index, span, drafts } in parts {
            match drafts {
                Ok(drafts) => singles.push(Group { rules: vec![(index, span)], drafts }),
                Err(decline) => self.decline(&mut rewrite, span, decline, None),
            }
        }
        // Names depend on what else is converted, so each change starts the comparisons again.
        let verified = loop {
            let groups = Group::joined(&singles);
            let results: Vec<_> = groups.iter().map(|group| self.attempt(group, &groups)).collect();
            let Some((failed, failure)) =
                groups.iter().zip(&results).find_map(|(group, it)| Some((group, it.as_ref().err()?)))
            else {
                break groups.into_iter().zip(results.into_iter().flatten()).collect::<Vec<_>>();
            };
            let members: Vec<&Group> =
                singles.iter().filter(|single| failed.rules.contains(&single.rules[0])).collect();
            let alone = |single: &&Group| Some((single.rules[0], self.attempt(single, &[]).err()?));
            let mut culprits: Vec<_> = members.iter().filter(|_| members.len() > 1).filter_map(alone).collect();
            if culprits.is_empty() {
                culprits = failed.rules.iter().map(|rule| (*rule, failure.clone())).collect();
            }
            for ((index, span), (reason, witness)) in culprits {
                singles.retain(|single| single.rules[0].0 != index);
                self.decline(&mut rewrite, span, Decline::new(reason).at(span), witness);
            }
        };
        let mut texts = Vec::new();
        for (group, (text, Verified { requests, accidents })) in verified {
            let notes = group.drafts.iter().flat_map(|draft| &draft.notes).map(|note| (note.clone(), None));
            let unneeded = group
                .drafts
                .is_empty()
                .then(|| ("this rule can never fail, so nothing takes its place".to_owned(), None));
            for (note, witness) in notes.chain(unneeded).chain(accidents) {
                let mut remark =
                    Finding::new("note", Severity::Advice, self.job.document.locate(group.rules[0].1), note);
                remark.help = witness;
                rewrite.remarks.extend(
                    Some(remark).filter(|new| {
                        rewrite.remarks.iter().all(|it| it.message != new.message || it.help != new.help)
                    }),
                );
            }
            (rewrite.converted, rewrite.requests) =
                (rewrite.converted + group.rules.len(), rewrite.requests + requests);
            texts.extend(Some(text).filter(|text| !text.is_empty()));
        }
        let converted: Vec<usize> = singles.iter().filter_map(|single| single.rules[0].0).collect();
        texts.extend(
            (rewrite.declined > 0 && !converted.is_empty()).then(|| remainder::text(self.job.document, &converted)),
        );
        Rewrite { yaml: texts.join("---\n"), ..rewrite }
    }

    fn attempt(&self, group: &Group, all: &[Group]) -> Result<(String, Verified), (String, Option<String>)> {
        let documents =
            group.drafts.iter().flat_map(|draft| convert::documents(&self.job, draft, &self.name(draft, group, all)));
        let text = documents.map(|document| to_yaml(&document)).collect::<Vec<_>>().join("---\n");
        let rules: Vec<usize> = group.rules.iter().filter_map(|(index, _)| *index).collect();
        self.verify(&rules, &text).map(|verified| (text, verified))
    }

    fn decline(&self, rewrite: &mut Rewrite, rule: Span, decline: Decline, witness: Option<String>) {
        let document = self.job.document;
        let name = document.file.slice(rule).trim_matches(['"', '\'']);
        let message = format!("`{name}` is not converted, because {}", decline.reason);
        let place = decline.elsewhere.unwrap_or_else(|| document.locate(decline.span));
        let mut remark = Finding::new("declined", Severity::Error, place, message);
        remark.help = witness;
        rewrite.declined += 1;
        rewrite.remarks.push(remark);
    }

    /// A ValidatingAdmissionPolicy has no namespace to tell two Policies apart.
    fn base_name(&self) -> String {
        let document = self.job.document;
        let namespace = document.meta.namespace.as_str().filter(|_| {
            matches!(document.header.kind.as_str(), "Policy" | "NamespacedValidatingPolicy")
                && self.job.dialect == Dialect::Vap
        });
        valid_name(
            &namespace.into_iter().chain([document.written_name()]).collect::<Vec<_>>().join("-"),
            self.job.dialect,
        )
    }

    fn name(&self, draft: &Draft, group: &Group, all: &[Group]) -> String {
        let others = || all.iter().filter(|other| !other.drafts.is_empty() && other.rules != group.rules);
        let rule = (others().next().is_some()).then_some(draft.rule.as_str());
        let action = draft.shape.bindings.first().and_then(|it| it.actions.first()).filter(|_| group.drafts.len() > 1);
        let base = self.base_name();
        let rule = rule.map(|rule| rule.strip_prefix(&base).unwrap_or(rule)).filter(|rule| !rule.is_empty());
        valid_name(
            &[Some(base.as_str()), rule, action.copied()].into_iter().flatten().collect::<Vec<_>>().join("-"),
            self.job.dialect,
        )
    }
}

/// A name that is cut short ends in a hash, which keeps it apart from others.
fn valid_name(text: &str, dialect: Dialect) -> String {
    // A binding adds to its policy's name, and Kyverno puts names into labels.
    let most = if dialect == Dialect::Vap { 240 } else { 63 };
    let lowercase = text.to_ascii_lowercase();
    let words = lowercase.split(|it: char| !it.is_ascii_alphanumeric() && it != '.').map(|word| word.trim_matches('.'));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    match name.len() > most {
        true => format!("{}-{}", name[..most - 7].trim_end_matches(['-', '.']), &digest([name.as_str()])[..6]),
        false => name,
    }
}
