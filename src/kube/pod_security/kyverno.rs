//! How Kyverno's `podSecurity` rules depart from the admission plugin.

use super::{CONTROLS, Control, Level, Standard};

/// The minor version of the standards that Kyverno is built with.
const BUNDLED: u32 = 34;

impl Standard {
    /// The controls that Kyverno runs, each with the version that it runs at. Every level but `baseline` runs them all,
    /// none replaces another, and each applies even at versions before it was added.
    pub fn in_kyverno(self) -> impl Iterator<Item = (&'static Control, u32)> {
        let runs =
            move |it: &&Control| it.since <= BUNDLED && (self.level != Level::Baseline || it.level == self.level);
        CONTROLS.iter().filter(runs).map(move |control| (control, self.version.clamp(control.since, BUNDLED)))
    }
}

impl Control {
    pub fn is_excluded_by(&self, control_name: &str) -> bool {
        self.name == control_name && self.id != "hostProbesAndHostLifecycle"
    }

    /// Once a value is wrong, those that are missing go unreported, and so need no exclusion.
    pub fn hides_missing_values(&self) -> bool {
        self.id == "seccompProfile_restricted"
    }

    /// A field that a `securityContext` lacks is reported with the value `nil`.
    pub fn reports_nil(&self) -> bool {
        self.id == "allowPrivilegeEscalation"
    }
}
