use std::cmp::Ordering;

/// One of `<`, `<=`, `>` and `>=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Order {
    pub fn sign(self) -> &'static str {
        ["<", "<=", ">", ">="][self as usize]
    }

    /// The order whose sign a text starts with, and the rest of the text.
    pub fn strip(text: &str) -> Option<(Order, &str)> {
        let longest_first = [Order::AtMost, Order::AtLeast, Order::Less, Order::Greater];
        longest_first.into_iter().find_map(|order| Some((order, text.strip_prefix(order.sign())?)))
    }

    pub fn allows(self, ordering: Ordering) -> bool {
        match self {
            Order::Less => ordering.is_lt(),
            Order::AtMost => ordering.is_le(),
            Order::Greater => ordering.is_gt(),
            Order::AtLeast => ordering.is_ge(),
        }
    }

    pub fn holds<T: PartialOrd>(self, left: &T, right: &T) -> bool {
        left.partial_cmp(right).is_some_and(|ordering| self.allows(ordering))
    }

    /// The order that holds when this one does not.
    pub fn negated(self) -> Order {
        [Order::AtLeast, Order::Greater, Order::AtMost, Order::Less][self as usize]
    }

    /// The same test with its sides swapped.
    pub fn flipped(self) -> Order {
        [Order::Greater, Order::AtLeast, Order::Less, Order::AtMost][self as usize]
    }
}
