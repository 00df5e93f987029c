//! A Terraform or OpenTofu plan, as `show -json` prints it.

use std::fmt;

use crate::source::words::count;
use crate::yaml::Node;

/// What a plan would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub creates: usize,
    pub updates: usize,
    pub replaces: usize,
    pub deletes: usize,
    /// The values that are known only after apply.
    pub unknown_values: usize,
    /// The resources that were changed behind the state's back.
    pub drifted: usize,
}

impl Summary {
    /// `None` for anything but a plan.
    pub fn of(plan: &Node) -> Option<Summary> {
        if !plan.get("resource_changes").is_list() && !plan.get("planned_values").is_map() {
            return None;
        }
        let mut summary = Summary { drifted: plan.get("resource_drift").items().len(), ..Summary::default() };
        for change in plan.get("resource_changes").items().iter().map(|resource| resource.get("change")) {
            let does = |action| change.get("actions").items().iter().any(|it| it.as_str() == Some(action));
            match (does("create"), does("delete")) {
                (true, true) => summary.replaces += 1,
                (true, false) => summary.creates += 1,
                (false, true) => summary.deletes += 1,
                (false, false) => summary.updates += usize::from(does("update")),
            }
            change
                .get("after_unknown")
                .walk(&mut |it| summary.unknown_values += usize::from(it.as_bool() == Some(true)));
        }
        Some(summary)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Summary { creates, updates, replaces, deletes, unknown_values, drifted } = *self;
        write!(formatter, "{creates} to create, {updates} to update, {replaces} to replace, {deletes} to delete; ")?;
        write!(
            formatter,
            "{} unknown until apply; {} drifted",
            count(unknown_values, "value"),
            count(drifted, "resource")
        )
    }
}

/// A part of a plan that lists resources.
#[derive(Clone, Copy)]
pub(super) struct Section {
    /// The keys that lead to the map with the list. Modules below that map have such a list too.
    holder: &'static [&'static str],
    list: &'static str,
}

const MODULES: &str = "child_modules";

impl Section {
    pub(super) const ALL: [Section; 5] = [
        Section { holder: &[], list: "resource_changes" },
        Section { holder: &[], list: "resource_drift" },
        Section { holder: &["planned_values", "root_module"], list: "resources" },
        Section { holder: &["prior_state", "values", "root_module"], list: "resources" },
        Section { holder: &["configuration", "root_module"], list: "resources" },
    ];

    /// Its key in the plan.
    pub(super) fn name(self) -> &'static str {
        self.holder.first().unwrap_or(&self.list)
    }

    fn root(self, plan: &Node) -> &Node {
        plan.under(self.holder)
    }

    /// The plan with only some of these resources.
    pub(super) fn retain(self, plan: &Node, keep: &dyn Fn(&Node) -> bool) -> Node {
        plan.with_at(self.holder, self.retain_in(self.root(plan), keep))
    }

    fn retain_in(self, module: &Node, keep: &dyn Fn(&Node) -> bool) -> Node {
        let kept = Node::list(module.get(self.list).items().iter().filter(|it| keep(it)).cloned());
        replaced(
            &replaced(module, self.list, kept),
            MODULES,
            module.get(MODULES).map_children(|it| self.retain_in(it, keep)),
        )
    }

    /// Each resource, with the plan cut down to it.
    pub(super) fn singles(self, plan: &Node) -> Vec<(&Node, Node)> {
        let found = self.singles_in(self.root(plan)).into_iter();
        found.map(|(resource, module)| (resource, plan.with_at(self.holder, module))).collect()
    }

    fn singles_in(self, module: &Node) -> Vec<(&Node, Node)> {
        let empty =
            [self.list, MODULES].iter().fold(module.clone(), |it, key| replaced(&it, key, Node::list::<Node>([])));
        let own = module.get(self.list).items().iter().map(|it| (it, empty.with(self.list, Node::list([it.clone()]))));
        let below = module.get(MODULES).items().iter().flat_map(|child| self.singles_in(child));
        own.chain(below.map(|(resource, child)| (resource, empty.with(MODULES, Node::list([child]))))).collect()
    }
}

/// A list that is missing stays so, since rules tell it from an empty one.
fn replaced(map: &Node, key: &str, list: Node) -> Node {
    if map.get(key).is_list() { map.with(key, list) } else { map.clone() }
}
