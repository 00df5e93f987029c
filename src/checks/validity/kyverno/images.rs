//! What Kyverno refuses in a rule that verifies images.

use super::{operators, variables};
use crate::checks::Context;
use crate::checks::validity::{at_least_one, exactly_one, head, is_blank, is_given, one_of, refuse, require};
use crate::model::kyverno::{Action, Conditions, Policy, Rule, VerifyImage};
use crate::yaml::Node;

pub fn check(context: &mut Context, policy: &Policy, rule: &Rule, entries: &[VerifyImage]) {
    let pins_digest = |it: &VerifyImage| {
        it.node.get("mutateDigest").is_absent() || it.node.get("mutateDigest").as_bool() == Some(true)
    };
    let may_enforce = entries.iter().any(|it| it.action.known().is_some_and(|it| it.value != Action::Audit));
    for entry in entries {
        let (node, action) = (&entry.node, entry.action.clone().or(policy.enforcement.action.clone()));
        if action.or_default(Action::Audit) == Some(Action::Audit) && pins_digest(entry) && !may_enforce {
            refuse(context, head(node), "under Audit `mutateDigest` must be false, and it is true by default");
        }
        if is_blank(node.get("image")) {
            require(context, node, &["imageReferences"]);
        }
        variables::forbid(context, rule, node.get("imageReferences"), "`imageReferences`");
        for holder in node.get("attestations").items().iter().chain([node]) {
            for set in holder.get("attestors").items() {
                attestors(context, set);
                if set.get("count").as_int() == Some(0) {
                    refuse(context, set.get("count").span, "it must be at least 1")
                        .help("to ask for all entries, leave it out");
                }
            }
            holder.get("conditions").items().iter().for_each(|it| operators(context, &Conditions::read(it)));
        }
        if node.get("type").as_str() == Some("Notary") {
            let all = node.get("attestors").items().iter().flat_map(|set| set.get("entries").items());
            for entry in all.flat_map(Node::entries).filter(|it| matches!(it.key.as_str(), "keys" | "keyless")) {
                refuse(context, entry.key.span, "Notary takes only certificates");
            }
        }
    }
    let extractors = rule.node.get("imageExtractors").children().flat_map(Node::items);
    for extractor in extractors.filter(|it| is_given(it.get("jmesPath")) && entries.iter().any(pins_digest)) {
        refuse(context, extractor.key_span("jmesPath"), "an image that `jmesPath` gives can't be pinned to its digest")
            .help("set `mutateDigest: false`");
    }
}

fn attestors(context: &mut Context, set: &Node) {
    require(context, set, &["entries"]);
    let (entries, count) = (set.get("entries"), set.get("count"));
    if count.as_int().is_some_and(|count| entries.is_complete() && count > entries.items().len() as i64) {
        refuse(context, count.span, "there are not that many entries");
    }
    for entry in entries.items() {
        let [keys, certificates, keyless, nested] =
            ["keys", "certificates", "keyless", "attestor"].map(|it| entry.get(it));
        exactly_one(context, entry, &["keys", "certificates", "keyless", "attestor"]);
        at_least_one(context, keys, &["publicKeys", "kms", "secret"]);
        if is_given(keys.get("publicKeys")) {
            one_of(context, keys.get("signatureAlgorithm"), &["", "sha224", "sha256", "sha384", "sha512"]);
        }
        at_least_one(context, certificates, &["cert", "certChain"]);
        at_least_one(context, keyless, &["rekor", "roots"]);
        require(context, keyless.get("rekor"), &["url"]);
        attestors(context, nested);
    }
}
