use std::cell::OnceCell;
use std::rc::Rc;

use super::paths::Read;
use super::{Rule, Settings};
use crate::model::cel_policy::CelPolicy;
use crate::model::expression::{Expression, Named, Program};
use crate::model::resources::MatchResources;
use crate::model::{Document, Object, kyverno};
use crate::project::{Gate, View};
use crate::source::{Edit, Finding, Fix, Safety, SourceFile, Span};
use crate::yaml::{self, Node, OffsetMap};

/// What a rule is given: one document, its project, and somewhere to report.
pub struct Context<'a> {
    pub document: &'a Document,
    pub project: &'a View<'a>,
    pub settings: &'a Settings,
    pub(super) rule: &'static Rule,
    pub(super) findings: Vec<Finding>,
    gates: OnceCell<Rc<[Gate<'a>]>>,
    passes_run: Vec<&'static str>,
    /// The fields that the document's patterns and expressions read, once `paths::check` has run.
    pub(super) reads: Vec<Read<'a>>,
}

impl<'a> Context<'a> {
    pub(super) fn new(document: &'a Document, project: &'a View<'a>, settings: &'a Settings) -> Context<'a> {
        Context {
            document,
            project,
            settings,
            rule: &super::RULES[0],
            findings: Vec::new(),
            gates: OnceCell::new(),
            passes_run: Vec::new(),
            reads: Vec::new(),
        }
    }

    pub fn file(&self) -> &'a SourceFile {
        &self.document.file
    }

    pub fn gates(&self) -> Rc<[Gate<'a>]> {
        self.gates.get_or_init(|| self.project.gates(self.document).into()).clone()
    }

    /// True once for each name. An analysis that serves several rules runs for the first of them that is on.
    pub fn begins(&mut self, pass: &'static str) -> bool {
        let is_new = !self.passes_run.contains(&pass);
        self.passes_run.extend(is_new.then_some(pass));
        is_new
    }

    /// Reports for another rule that the same analysis serves.
    pub fn report_as(&mut self, id: &'static str, span: Span, message: impl Into<String>) -> &mut Finding {
        let finding = self.report(span, message);
        (finding.rule, finding.severity) = (id.into(), Rule::named(id).map_or(finding.severity, |rule| rule.severity));
        finding
    }

    /// The rules of a ClusterPolicy or a Policy.
    pub fn kyverno_rules(&self) -> &'a [kyverno::Rule] {
        self.kyverno_policy().map_or(&[], |policy| &policy.rules)
    }

    pub fn kyverno_policy(&self) -> Option<&'a kyverno::Policy> {
        match &self.document.object {
            Object::KyvernoPolicy(policy) => Some(policy),
            _ => None,
        }
    }

    pub fn cel_policy(&self) -> Option<&'a CelPolicy> {
        match &self.document.object {
            Object::CelPolicy(policy) => Some(policy),
            _ => None,
        }
    }

    /// The CEL programs of the document.
    pub fn programs(&self) -> Vec<&'a Program> {
        let of_rule = |rule: &'a kyverno::Rule| {
            if let kyverno::Check::Cel(_, program) = &rule.validate()?.check { Some(program) } else { None }
        };
        match &self.document.object {
            Object::CelPolicy(policy) => vec![&policy.program],
            Object::ConstraintTemplate(template) => template.cel.iter().map(|cel| &cel.program).collect(),
            _ => self.kyverno_rules().iter().filter_map(of_rule).collect(),
        }
    }

    pub fn validations(&self) -> impl Iterator<Item = &'a Expression> + use<'a> {
        self.programs()
            .into_iter()
            .flat_map(|program| program.validations.iter())
            .map(|validation| &validation.expression)
    }

    /// The CEL that has a say in a verdict: conditions, variables and validations.
    pub fn expressions(&self) -> Vec<&'a Expression> {
        let conditions: Vec<&Named> = match &self.document.object {
            Object::CelPolicy(policy) => policy.conditions.iter().collect(),
            Object::CelException(exception) => exception.conditions.iter().collect(),
            Object::Webhooks(configuration) => {
                configuration.webhooks.iter().flat_map(|it| it.conditions.iter()).collect()
            }
            _ => self.kyverno_rules().iter().flat_map(|rule| rule.cel_preconditions.iter()).collect(),
        };
        let variables = self.programs().into_iter().flat_map(|program| program.variables.iter());
        conditions.into_iter().chain(variables).map(|named| &named.expression).chain(self.validations()).collect()
    }

    /// Every `match` and `exclude` of the document.
    pub fn kyverno_matches(&self) -> Vec<&'a kyverno::Match> {
        match &self.document.object {
            Object::Exception(exception) => vec![&exception.matches],
            Object::CleanupPolicy(policy) => vec![&policy.matches, &policy.excludes],
            _ => self.kyverno_rules().iter().flat_map(|rule| [&rule.matches, &rule.excludes]).collect(),
        }
    }

    /// Every place where the document matches as the API server does.
    pub fn match_resources(&self) -> Vec<&'a MatchResources> {
        match &self.document.object {
            Object::CelPolicy(policy) => vec![&policy.constraints],
            Object::Binding(binding) => vec![&binding.resources],
            Object::Webhooks(configuration) => {
                configuration.webhooks.iter().map(|webhook| &webhook.resources).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The place in the file of a part of a string's value.
    pub fn span_in(&self, string: &Node, part: Span) -> Span {
        OffsetMap::of_scalar(string, self.file().text()).span(part)
    }

    /// Replaces a key, a name or a word with what was likely meant.
    pub fn respelling(&self, span: Span, meant: &str) -> Option<Fix> {
        let spelt = yaml::edit::quoted(meant, self.file().slice(span).starts_with(['"', '\'']));
        Fix::of(Safety::Unsafe, format!("write `{meant}`"), [(!span.is_empty()).then(|| Edit::replace(span, spelt))])
    }

    /// Reports at a place in the document, with the rule's own severity.
    pub fn report(&mut self, span: Span, message: impl Into<String>) -> &mut Finding {
        // A field that is missing, or that a patch supplies, has no text to point at.
        let span = if span == Span::EMPTY { self.document.name_span() } else { span };
        self.findings.push_mut(Finding::new(
            self.rule.id,
            self.rule.severity,
            self.document.locate(span),
            message.into(),
        ))
    }
}
