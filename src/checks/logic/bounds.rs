//! Numeric tests on one value that exclude or complete each other.

use crate::lang::Order;

/// A number must be above or below a limit.
#[derive(Clone, Copy)]
pub struct Bound {
    pub is_lower: bool,
    pub is_strict: bool,
    pub limit: f64,
}

impl Bound {
    pub fn new(order: Order, limit: f64) -> Bound {
        Bound {
            is_lower: matches!(order, Order::Greater | Order::AtLeast),
            is_strict: matches!(order, Order::Greater | Order::Less),
            limit,
        }
    }

    fn negated(self) -> Bound {
        Bound { is_lower: !self.is_lower, is_strict: !self.is_strict, ..self }
    }

    /// Whether it holds for every count, or for none.
    pub fn for_counts(self) -> Option<bool> {
        let count = Bound { is_lower: true, is_strict: false, limit: 0.0 };
        if never_all(&[self, count]) { Some(false) } else { never_all(&[self.negated(), count]).then_some(true) }
    }
}

/// Whether no number meets all the bounds.
pub fn never_all(bounds: &[Bound]) -> bool {
    let tightest = |is_lower: bool| {
        let key = |bound: &&Bound| (if is_lower { bound.limit } else { -bound.limit }, bound.is_strict);
        bounds
            .iter()
            .filter(|bound| bound.is_lower == is_lower)
            .reduce(|one, other| if key(&one) < key(&other) { other } else { one })
    };
    tightest(true).zip(tightest(false)).is_some_and(|(low, high)| {
        low.limit > high.limit || low.limit == high.limit && (low.is_strict || high.is_strict)
    })
}

/// Whether every number meets one of the bounds.
pub fn always_any(bounds: &[Bound]) -> bool {
    never_all(&bounds.iter().map(|bound| bound.negated()).collect::<Vec<_>>())
}
