//! A Gatekeeper constraint, with its template, as a ValidatingAdmissionPolicy.

mod builtins;
mod input;
mod messages;
mod operators;
mod rules;
mod terms;
mod violations;
mod written_cel;

use super::cel::refuel;
use super::draft::{Binding, Draft, Kept};
use super::lanes::{ANY, Lane, resource_rules};
use super::{Decline, Job, Part, Translated};
use crate::kube::Operation;
use crate::lang::Glob;
use crate::model::gatekeeper::{Constraint, ConstraintTemplate, SUBRESOURCES};
use crate::model::kyverno::KindSelector;
use crate::model::{Document, Family, Object};
use crate::project::Engine;
use crate::scope::Scope;
use crate::source::Span;
use crate::yaml::Node;

/// The selectors that mean the same to Gatekeeper and to the API server, by their names in each.
const SELECTORS: [(&str, &str); 2] = [("namespaceSelector", "namespaceSelector"), ("labelSelector", "objectSelector")];

impl<'a> Job<'a> {
    /// The template of a constraint.
    pub(super) fn template(&self) -> Option<(&'a Document, &'a ConstraintTemplate)> {
        let found =
            self.project.nearest_definitions(self.document, &Family::ConstraintKind, &self.document.header.kind);
        found.into_iter().find_map(|document| match &document.object {
            Object::ConstraintTemplate(template) => Some((document, &**template)),
            _ => None,
        })
    }

    /// A template is converted through its constraints, so it has a part only if it has none of them.
    pub(super) fn unused_template(&self, template: &ConstraintTemplate) -> Option<Part> {
        let span = self.document.name_span();
        let constraints = self.project.references(&Family::ConstraintKind, template.kind.as_str().unwrap_or_default());
        let is_used = constraints.iter().any(|constraint| self.project.is_checked(constraint.file.path()));
        let reason = "none of the paths has a constraint of its kind, to say what it applies to";
        (!is_used).then(|| Part { index: None, span, drafts: Err(Decline::new(reason).at(span)) })
    }

    pub(super) fn constraint(&self, constraint: &'a Constraint) -> Part {
        let span = self.document.name_span();
        refuel();
        Part { index: None, span, drafts: self.constraint_drafts(constraint).map_err(|decline| decline.at(span)) }
    }

    fn constraint_drafts(&self, constraint: &'a Constraint) -> Translated<Vec<Draft>> {
        let Some((source, template)) = self.template() else {
            let kind = self.document.root().get("kind");
            return Err(Decline::new("the project has no ConstraintTemplate for its kind").at(kind.span));
        };
        if !constraint.spec.is_fully_known()
            || !template.spec.is_fully_known()
            || self.document.meta.name.as_str().is_none()
        {
            let reason =
                "a template or a kustomization decides a part of it or of its ConstraintTemplate: pass `--render`";
            return Err(Decline::new(reason).at(Span::EMPTY));
        }
        let matching = constraint.spec.get("match");
        if !constraint.sees_sent() {
            let reason = "it checks only what Gatekeeper expands from other objects";
            return Err(Decline::new(reason).at(matching.key_span("source")));
        }
        let others = SELECTORS.iter().fold(matching.clone(), |matching, (key, _)| matching.without(key));
        let scope = Constraint::read(&Node::map([("match", others)])).scope();
        let (lanes, scopes): (Vec<Lane>, Vec<Scope>) = self
            .constraint_lanes(constraint, &scope.subtract(self.project.skipped_by(Engine::Gatekeeper, self.config)))
            .into_iter()
            .unzip();
        if lanes.is_empty() {
            return Err(
                Decline::new("it matches nothing that Gatekeeper is asked about").at(constraint.spec.key_span("match"))
            );
        }
        let (mut draft, parameters) = (Draft::default(), template.parameters_of(constraint));
        match (&template.cel, &template.rego) {
            (Some(cel), _) => written_cel::carry_over(&mut draft, (source, cel), &parameters),
            (None, Some(rego)) => violations::translate(&mut draft, (source, rego), &parameters, &lanes),
            (None, None) => Err(Decline::new("its template has neither Rego nor CEL")),
        }
        .map_err(|decline| decline.within(source))?;
        if draft.validations.is_empty() {
            return Ok(Vec::new());
        }
        let applies = draft.narrow(&lanes, scopes)?;
        draft.guard(&applies);
        let selectors = SELECTORS.map(|(key, name)| (name, matching.get(key).clone()));
        draft.shape.constraints = Some(Kept(Node::map(selectors.into_iter().filter(|(_, it)| it.is_present()))));
        draft.shape.resources = resource_rules(&lanes);
        draft.shape.bindings = vec![Binding { actions: actions(constraint)?, namespaces: Vec::new() }];
        draft.notes.extend(lanes.iter().filter(|lane| lane.is_guessed).map(|Lane { kind, plural, .. }| {
            format!("the project has no CRD for {kind}, so `{plural}` is a guess at its plural")
        }));
        draft.notes.extend(self.lost_expansion(constraint, &lanes));
        Ok(vec![draft])
    }

    fn lost_expansion(&self, constraint: &Constraint, lanes: &[Lane]) -> Option<String> {
        let mut generated = self.project.installs().filter_map(|document| match &document.object {
            Object::Expansion(expansion) if constraint.sees_expanded() => expansion.generated_kind(),
            _ => None,
        });
        let kind = generated.find(|kind| lanes.iter().any(|lane| lane.kind == *kind || lane.kind == ANY))?;
        Some(format!(
            "an ExpansionTemplate has Gatekeeper also refuse what would make such a {kind}; the rewrite refuses only the {kind} itself"
        ))
    }

    /// Each with what is left of the scope in it.
    fn constraint_lanes(&self, constraint: &Constraint, scope: &Scope) -> Vec<(Lane<'a>, Scope)> {
        let or_any = |names: Vec<&str>| match names.is_empty() || names.contains(&ANY) {
            true => vec![Glob::any()],
            false => names.into_iter().map(Glob::exact).collect(),
        };
        let entries =
            constraint.kinds.iter().map(|it| [&it.groups, &it.kinds].map(|names| or_any(names.texts().collect())));
        let mut lanes: Vec<(Lane, Scope)> = Vec::new();
        let mut add = |lane: Lane<'a>, sent: &Lane| {
            let own = sent.narrow(scope);
            let is_written = matches!(lane.operation, Operation::Create | Operation::Update);
            if is_written && own != Scope::Nothing && lanes.iter().all(|(known, _)| *known != lane) {
                lanes.push((lane, own));
            }
        };
        let entries = entries.chain(constraint.kinds.is_empty().then(|| [vec![Glob::any()], vec![Glob::any()]]));
        for [groups, kinds] in entries {
            for (group, kind) in groups.iter().flat_map(|group| kinds.iter().map(move |kind| (group, kind))) {
                let selector = KindSelector { group: group.clone(), kind: kind.clone(), ..KindSelector::parse(ANY) };
                // A group without a dot is one of Kubernetes' own, all of whose kinds are known.
                let is_served = |lane: &Lane| !lane.is_guessed || lane.group == ANY || lane.group.contains('.');
                Lane::all_of(&selector, self.project, true)
                    .into_iter()
                    .filter(is_served)
                    .for_each(|it| add(it.clone(), &it));
                for ([parent, subresource], sent) in
                    SUBRESOURCES.iter().filter(|(_, sent)| group.matches(sent[0]) && kind.matches(sent[1]))
                {
                    for lane in
                        Lane::all_of(&KindSelector::parse(&format!("{parent}/{subresource}")), self.project, true)
                    {
                        let lane = Lane { kind: sent[1].into(), ..lane };
                        add(lane.clone(), &Lane { group: sent[0].into(), ..lane });
                    }
                }
            }
        }
        lanes
    }
}

/// What only Gatekeeper's audit would report goes to the audit log.
fn actions(constraint: &Constraint) -> Translated<Vec<&'static str>> {
    let place = constraint.spec.get("enforcementAction").span;
    Ok(match constraint.action.as_str() {
        _ if constraint.denies().is_yes() => vec!["Deny"],
        Some("warn") => vec!["Warn"],
        Some("scoped") if constraint.has_scoped_action("warn") => vec!["Warn"],
        Some("dryrun" | "scoped") => vec!["Audit"],
        _ => return Err(Decline::new("its action is none that Gatekeeper knows").at(place)),
    })
}
