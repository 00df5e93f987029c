//! Sets up what CEL can see in each dialect, and checks a policy's expressions in order.

use super::cel::{Environment, Typer, is_dynamic};
use super::matched::Matched;
use super::nulls::check_nulls;
use super::{Class, Embedded, Shape, kinds_apart};
use crate::checks::Context;
use crate::kube::Schema;
use crate::lang::cel::{ExprKind, Literal};
use crate::model::cel_policy::{CelException, CelPolicy, Effect, Flavor};
use crate::model::expression::{Expression, Named, Program};
use crate::model::field::List;
use crate::model::gatekeeper::TemplateCel;
use crate::model::json_policy::reads_plan;
use crate::model::kyverno::{Form, Rule};
use crate::model::resources::FailurePolicy;
use crate::model::webhook::Webhook;
use crate::model::{Document, Family, Object};
use crate::scope::Scope;
use crate::source::{Severity, Text};
use crate::yaml::Node;

const DENIED: (Severity, &str) = (Severity::Advice, "the request is denied with an error in place of the message");
const ADMITTED: (Severity, &str) =
    (Severity::Warning, "with `failurePolicy: Ignore` the request is admitted unchecked");
const NOT_MATCHED: (Severity, &str) =
    (Severity::Warning, "the request is denied, even one that the condition was to pass over");

fn environment<'a>(object: &Shape<'a>, further: &[&str], is_kyverno: bool) -> Environment<'a> {
    let typed =
        [("object", object.clone()), ("oldObject", object.clone()), ("request", Shape::of(Schema::context("Request")))];
    let further = further.iter().map(|&name| match name {
        "namespaceObject" => (name, Schema::built_in("Namespace").map(Shape::of).unwrap_or_default()),
        _ => (name, Shape::default()),
    });
    let mut environment = Environment {
        names: typed.into_iter().chain(further).map(|(name, it)| (name.into(), it)).collect(),
        is_kyverno,
        is_applied: false,
        guarded: Default::default(),
        on_error: Some(DENIED),
    };
    if is_kyverno {
        // Kyverno hands over the whole admission request.
        environment.names[2].1 = super::matched::request_with(object, &[]);
    }
    environment
}

/// Checks one expression. `wanted` is the type that the compiler must be able to see.
fn check<'a>(
    context: &mut Context<'a>,
    environment: &mut Environment<'a>,
    expression: &Expression,
    wanted: Option<Class>,
) -> Shape<'a> {
    let embedded = Embedded::new(&expression.node, 0);
    let tree = match expression.parsed() {
        Some(Ok(tree)) => tree,
        // An empty one counts as missing, and Kyverno fills in its own variables first.
        Some(Err(error)) if !expression.node.as_str().is_some_and(|text| text.is_empty() || text.contains("{{")) => {
            embedded.report_syntax(context, "CEL", error);
            return Shape::default();
        }
        _ => return Shape::default(),
    };
    environment.note_guards(tree);
    let shape = Typer { context, embedded, environment }.shape(tree);
    let is_other = matches!(
        tree.kind,
        ExprKind::Literal(_)
            | ExprKind::List(_)
            | ExprKind::Not(_)
            | ExprKind::And(_)
            | ExprKind::Or(_)
            | ExprKind::Binary { .. }
            | ExprKind::Call { .. }
    ) || tree.path().is_some_and(|path| path[0] == "request");
    if let Some(wanted) =
        wanted.filter(|wanted| is_dynamic(tree) || is_other && shape.class().is_some_and(|class| class != *wanted))
    {
        context
            .report_as(
                "invalid-expression",
                expression.node.span,
                format!("the compiler can't see that this is {wanted}, so the expression is refused"),
            )
            .help(if wanted == Class::Bool { "compare it, as in `== true`" } else { "convert it with `string()`" });
    }
    shape
}

fn check_conditions<'a>(
    context: &mut Context<'a>,
    environment: &mut Environment<'a>,
    conditions: &List<Named>,
    on_error: (Severity, &'static str),
) {
    // They are all evaluated, and a false one outweighs an error in another.
    conditions
        .iter()
        .filter_map(|condition| condition.expression.tree())
        .for_each(|tree| environment.note_guards(tree));
    let on_error = if conditions.len() > 1 { (Severity::Advice, on_error.1) } else { on_error };
    let outer = std::mem::replace(&mut environment.on_error, conditions.complete.then_some(on_error));
    conditions.iter().for_each(|condition| _ = check(context, environment, &condition.expression, Some(Class::Bool)));
    environment.on_error = outer.filter(|_| conditions.complete);
}

fn define_variables<'a>(
    context: &mut Context<'a>,
    environment: &mut Environment<'a>,
    program: &Program,
    given: &[(Text, Shape<'a>)],
) {
    // A variable is evaluated only when used, so the guard may stand where it is used.
    let unguarded = environment.guarded.clone();
    expressions(program).filter_map(Expression::tree).for_each(|tree| environment.note_guards(tree));
    let is_complete =
        program.variables.complete && program.variables.iter().all(|variable| variable.name.known().is_some());
    let mut defined = given.to_vec();
    let declare = |environment: &mut Environment<'a>, defined: &[(Text, Shape<'a>)]| {
        environment.names.retain(|(name, _)| name != "variables");
        environment.names.push((
            "variables".into(),
            if is_complete { Shape::record(defined.iter().cloned()) } else { Shape::default() },
        ));
    };
    for variable in program.variables.iter() {
        declare(environment, &defined);
        let shape = check(context, environment, &variable.expression, None);
        defined.extend(variable.name.as_str().map(|name| (name.into(), shape)));
    }
    declare(environment, &defined);
    environment.guarded = unguarded;
    program
        .variables
        .iter()
        .filter_map(|variable| variable.expression.tree())
        .for_each(|tree| environment.note_guards(tree));
}

fn check_validations<'a>(context: &mut Context<'a>, environment: &mut Environment<'a>, program: &Program) {
    for validation in program.validations.iter() {
        check(context, environment, &validation.expression, Some(Class::Bool));
    }
    // A message that fails falls back to the plain one.
    let mut for_messages = Environment { on_error: None, ..environment.clone() };
    for annotation in program.audit_annotations.iter() {
        let may_be_null = annotation.tree().is_some_and(|tree| tree.kind == ExprKind::Literal(Literal::Null));
        check(context, &mut for_messages, annotation, (!may_be_null).then_some(Class::String));
    }
    for_messages.names.retain(|(name, _)| name != "authorizer");
    for validation in program.validations.iter() {
        check(context, &mut for_messages, &validation.message_expression, Some(Class::String));
    }
}

/// The expressions that decide the verdict.
fn expressions(program: &Program) -> impl Iterator<Item = &Expression> + Clone {
    program.variables.iter().map(|it| &it.expression).chain(program.validations.iter().map(|it| &it.expression))
}

/// Whether the expressions choose between the paths of several kinds themselves.
fn serves_many_kinds<'e>(expressions: impl Iterator<Item = &'e Expression>) -> bool {
    let (mut reads_kind, mut reads_template, mut reads_pod) = (false, false, false);
    for expression in expressions {
        let Some(tree) = expression.tree() else {
            reads_kind |= expression.node.is_unknown();
            continue;
        };
        tree.walk(&mut |part| match part.path().as_deref() {
            Some(["object" | "request", "kind"] | ["request", "resource"]) => reads_kind = true,
            Some(["object", "spec", "template" | "jobTemplate"]) => reads_template = true,
            Some(["object", "spec", field]) => reads_pod |= !matches!(*field, "replicas" | "selector"),
            _ => {}
        });
    }
    reads_kind || reads_template && reads_pod
}

fn refuse_variables(context: &mut Context, condition: &Expression) {
    let read = condition
        .tree()
        .and_then(|tree| tree.find_map(&mut |it| (it.as_ident() == Some("variables")).then_some(it.span)));
    if let Some(read) = read {
        let span = context.span_in(&condition.node, read);
        context.report_as(
            "invalid-expression",
            span,
            "a match condition can't read `variables`, so the expression is refused",
        );
    }
}

/// A literal of another type than the mutation has to give.
fn check_mutation(context: &mut Context, effect: &Effect) {
    let wanted = match (effect, effect.expression().tree().map(|tree| &tree.kind)) {
        (Effect::ApplyConfiguration(_), Some(ExprKind::Map(_) | ExprKind::List(_))) => "`Object{…}`",
        (Effect::JsonPatch(_), Some(ExprKind::Map(_) | ExprKind::Struct { .. })) => "a list of `JSONPatch{…}`",
        _ => return,
    };
    let message = format!("this must give {wanted}, so the expression is refused");
    context.report_as("invalid-expression", effect.expression().node.span, message);
}

pub fn check_policy<'a>(context: &mut Context<'a>, policy: &'a CelPolicy) {
    let deciding = || {
        expressions(&policy.program)
            .chain(policy.conditions.iter().map(|it| &it.expression))
            .chain(policy.effects.iter().map(|it| it.expression()))
    };
    let mut matched = Matched::by_resources(context, &policy.constraints);
    if serves_many_kinds(deciding()) {
        matched = matched.with_all_workloads();
    }
    let is_native = policy.flavor.is_native();
    // With targets, `object` is one of those. Without any matching, it is anybody's guess.
    let sees_request = policy.spec.get("targetMatchConstraints").is_absent() && !policy.constraints.node.is_absent();
    let object = match policy.json_mode.or_default(false) {
        Some(false) if sees_request => matched.shape(),
        Some(true) if reads_plan(&policy.spec) => Shape::of(Schema::context("Plan")),
        _ => Shape::default(),
    };
    let mut further = vec!["namespaceObject"];
    further.extend(is_native.then_some("authorizer"));
    further.extend((!policy.spec.get("paramKind").is_absent()).then_some("params"));
    let mut environment = environment(&object, &further, !is_native);
    let parameters = policy
        .spec
        .at("paramKind.kind")
        .as_str()
        .filter(|_| policy.spec.at("paramKind.apiVersion").as_str() == Some("v1"));
    environment.names.extend(parameters.and_then(Schema::built_in).map(|schema| ("params".into(), Shape::of(schema))));
    let attestors = policy.spec.get("attestors");
    let names = attestors.items().iter().map(|it| Some((it.get("name").as_str()?.into(), Shape::default())));
    if let Some(names) = names.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty() && attestors.is_complete()) {
        environment.names.push(("attestors".into(), Shape::record(names)));
    }
    let is_ignored = is_native && policy.failure_policy.or_default(FailurePolicy::Fail) == Some(FailurePolicy::Ignore);
    // A selector on a label is a test for it.
    let selector = &policy.constraints.object_selector;
    let selected = selector
        .labels
        .iter()
        .map(|pair| pair.key.value.clone())
        .chain(selector.requirements.iter().filter_map(|it| it.key.as_str().map(Text::from)));
    environment.guarded.extend(selected.chain((!selector.is_unset()).then(|| "labels".into())));
    let outcome =
        if policy.runs_at_admission().is_yes() { DENIED } else { (Severity::Advice, "the check ends in an error") };
    environment.on_error = Some(if is_ignored { ADMITTED } else { outcome });
    environment.names.extend((!is_native).then(|| ("variables".into(), Shape::default())));
    if policy.flavor == Flavor::Validating {
        policy.conditions.iter().for_each(|condition| refuse_variables(context, &condition.expression));
    }
    let on_error = if is_ignored {
        ADMITTED
    } else if policy.runs_at_admission().is_yes() {
        NOT_MATCHED
    } else {
        (Severity::Advice, "the object is passed over")
    };
    check_conditions(context, &mut environment, &policy.conditions, on_error);
    define_variables(context, &mut environment, &policy.program, &[]);
    check_validations(context, &mut environment, &policy.program);
    for effect in &policy.effects {
        environment.is_applied = matches!(effect, Effect::ApplyConfiguration(_));
        check(context, &mut environment, effect.expression(), None);
        check_mutation(context, effect);
    }
    if sees_request
        && policy.runs_at_admission().is_yes()
        && policy.constraints.rules.iter().all(|rule| rule.operations.complete)
        && policy.conditions.complete
    {
        check_nulls(context, deciding(), &policy.constraints.scope(), &matched, Severity::Warning);
        // A binding may narrow the kinds.
        let keeps_kinds = |it: &&Document| matches!(&it.object, Object::Binding(it) if it.resources.rules.is_unset());
        if !is_native || context.project.bindings(context.document).iter().all(keeps_kinds) {
            kinds_apart::check(context, deciding(), &matched);
        }
    }
}

pub fn check_rule<'a>(
    context: &mut Context<'a>,
    rule: &'a Rule,
    cel: &Node,
    program: &'a Program,
    matched: &Matched<'a>,
) {
    let deciding = || expressions(program).chain(rule.cel_preconditions.iter().map(|it| &it.expression));
    let matched = if serves_many_kinds(deciding()) { matched.clone().with_all_workloads() } else { matched.clone() };
    let params = (!cel.get("paramKind").is_absent()).then_some("params");
    let further: Vec<&str> = ["namespaceObject", "authorizer", "variables"].into_iter().chain(params).collect();
    let mut environment = environment(&matched.shape(), &further, true);
    if rule.matches.filters.iter().any(|filter| !filter.is_for_any_object()) || !rule.preconditions.node.is_absent() {
        environment.on_error = None;
    }
    check_conditions(
        context,
        &mut environment,
        &rule.cel_preconditions,
        (Severity::Advice, "the rule ends in an error"),
    );
    define_variables(context, &mut environment, program, &[]);
    check_validations(context, &mut environment, program);
    if rule.matches.node.is_fully_known() && rule.preconditions.node.is_absent() {
        // Under Audit the error blocks nothing, and leaves no report behind on an object that is gone.
        let is_audit = context.kyverno_policy().is_some_and(|it| rule.denying(&it.enforcement) == Scope::Nothing);
        let on_delete = if is_audit { Severity::Advice } else { Severity::Warning };
        check_nulls(context, deciding(), &rule.selected(), &matched, on_delete);
        if rule.matches.form != Form::All {
            kinds_apart::check(context, deciding(), &matched);
        }
    }
}

pub fn check_exception<'a>(context: &mut Context<'a>, exception: &CelException) {
    let named = exception
        .policies
        .iter()
        .filter_map(|it| Some((Family::CelPolicy(it.kind.as_str()?.into()), it.name.as_str()?)));
    let policies: Vec<_> = named.map(|(family, name)| context.project.definitions(&family, name)).collect();
    let shape = |document: &&'a Document| match &document.object {
        Object::CelPolicy(policy) if policy.json_mode.is_default(false).is_yes() => {
            Matched::by_resources(context, &policy.constraints).with_all_workloads().shape()
        }
        _ => Shape::default(),
    };
    let is_all_known = policies.len() == exception.policies.len() && policies.iter().all(|copies| !copies.is_empty());
    let object = if is_all_known {
        Shape::either(policies.iter().flatten().map(shape))
    } else {
        Shape::of(Schema::context("AnyObject"))
    };
    let mut environment = environment(&object, &["namespaceObject", "variables"], true);
    check_conditions(
        context,
        &mut environment,
        &exception.conditions,
        (Severity::Warning, "the policy then ends in an error for objects that it would admit"),
    );
}

pub fn check_webhook<'a>(context: &mut Context<'a>, webhook: &Webhook) {
    if webhook.conditions.is_empty() {
        return;
    }
    let matched = Matched::by_resources(context, &webhook.resources);
    let mut environment = environment(&matched.shape(), &["authorizer", "namespaceObject"], false);
    let is_selected = !webhook.resources.object_selector.is_unset();
    environment.guarded.extend(is_selected.then(|| "labels".into()));
    check_conditions(
        context,
        &mut environment,
        &webhook.conditions,
        if webhook.fails_closed().is_no() { ADMITTED } else { NOT_MATCHED },
    );
    if webhook.resources.node.get("rules").is_fully_known() && webhook.conditions.complete {
        let conditions = webhook.conditions.iter().map(|it| &it.expression);
        check_nulls(context, conditions, &webhook.resources.scope(), &matched, Severity::Warning);
    }
}

/// The API server evaluates these, for the webhook that Kyverno registers.
pub fn check_webhook_conditions<'a>(context: &mut Context<'a>, conditions: &List<Named>) {
    for condition in conditions.iter() {
        let mut environment = environment(&Shape::default(), &["authorizer", "namespaceObject"], false);
        environment.on_error = None;
        check(context, &mut environment, &condition.expression, Some(Class::Bool));
    }
}

/// Which kinds a template sees is up to its constraints, so only the parts that all kinds share are checked.
pub fn check_template<'a>(context: &mut Context<'a>, cel: &TemplateCel) {
    let object = Shape::of(Schema::context("AnyObject"));
    let mut environment = environment(&object, &["namespaceObject", "authorizer", "params", "variables"], false);
    environment.on_error = None;
    cel.conditions
        .iter()
        .for_each(|condition| _ = check(context, &mut environment, &condition.expression, Some(Class::Bool)));
    define_variables(
        context,
        &mut environment,
        &cel.program,
        &[("anyObject".into(), object), ("params".into(), Shape::default())],
    );
    check_validations(context, &mut environment, &cel.program);
}
