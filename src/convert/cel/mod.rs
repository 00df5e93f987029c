//! The CEL that the converter builds: a tree that folds its constants as it grows, and is tidied before it is printed.

mod fold;
mod logic;
mod print;
mod tidy;
mod variables;

use std::cell::Cell;
use std::rc::Rc;

pub use logic::refuel;
pub use print::{Checker, print};
use smallvec::SmallVec;
pub use tidy::tidy;
pub use variables::{camel_case, hoist};

use crate::lang::Order;
use crate::source::Text;

#[derive(Clone, Debug)]
pub struct Cel(Rc<Tree>);

impl PartialEq for Cel {
    fn eq(&self, other: &Cel) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

/// The size and the leaves come first, as they tell most trees apart.
#[derive(Debug, PartialEq)]
struct Tree {
    size: usize,
    /// A bit for each variable, name and string in it. A tree holds no part that has a bit which it lacks.
    leaves: u64,
    op: Op,
    parts: Parts,
}

/// Most nodes have two parts at most.
type Parts = SmallVec<[Cel; 2]>;

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    Str(Text),
    /// A name that the engine binds, such as `request`.
    Global(&'static str),
    /// CEL that somebody wrote, which is kept as it is.
    Source(Text),
    /// A loop's variable.
    Bound(u32),
    /// Becomes an entry of `variables`.
    Named(Text),
    /// The value at the second part in the first. It fails if that is missing.
    Field(Step),
    /// Whether a chain of fields is there.
    Present,
    /// A chain of fields, or else the second part.
    OrValue,
    /// A chain of fields as an optional value.
    Optional,
    /// Hides a type from the API server's checker, where that would see one.
    Dyn,
    /// A map as the range of a loop.
    Keys,
    /// Whether a boolean field is true.
    Truth,
    Call(&'static str),
    Method(&'static str),
    List,
    /// Keys and values in turn.
    Map,
    /// Over a range, with a body. Equal loops have equal variables: see [`Cel::looped`].
    Loop(Loop, u32),
    Not,
    And,
    Or,
    Equal,
    Ordered(Order),
    In,
    /// Of numbers, strings or lists.
    Add,
    Arithmetic(&'static str),
    If,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loop {
    All,
    Exists,
    Map,
    Filter,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub is_optional: bool,
    /// The key of a map or the index of a list, as opposed to a field of an object.
    pub is_index: bool,
    /// The API server's checker does not know of it.
    pub is_untyped: bool,
    pub holds: Holds,
}

/// What a field holds, which says what may stand in for it when it is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    Text,
    Number,
    Bool,
    List,
    Map,
    Anything,
}

/// The rest says only how to spell it.
impl PartialEq for Step {
    fn eq(&self, other: &Step) -> bool {
        self.is_optional == other.is_optional
    }
}

impl Step {
    pub const REQUIRED: Step = Step { is_optional: false, is_index: false, is_untyped: false, holds: Holds::Anything };

    /// To an item or an entry that is there.
    pub const INDEX: Step = Step { is_index: true, ..Step::REQUIRED };

    pub fn optional(holds: Holds) -> Step {
        Step { is_optional: true, holds, ..Step::REQUIRED }
    }

    pub fn entry(holds: Holds) -> Step {
        Step { is_index: true, ..Step::optional(holds) }
    }
}

/// Variables from this number on are free, and unique. Those below it are bound.
const FIRST_FREE: u32 = 1 << 16;

impl Cel {
    /// Exactly this node, without folding.
    fn raw(op: Op, parts: Parts) -> Cel {
        let size = parts.iter().fold(1usize, |size, part| size.saturating_add(part.size()));
        let of_text = |text: &str| 1 << (text.bytes().take(4).fold(text.len(), |sum, it| sum + usize::from(it)) % 48);
        let leaves = match &op {
            Op::Bound(number) if *number < FIRST_FREE => 1 << (48 + number % 4),
            Op::Bound(number) => 1 << (52 + number % 12),
            Op::Str(text) => of_text(text),
            Op::Global(name) => of_text(name),
            _ => parts.iter().fold(0, |leaves, part| leaves | part.0.leaves),
        };
        Cel(Rc::new(Tree { size, leaves, op, parts }))
    }

    pub fn leaf(op: Op) -> Cel {
        Cel::raw(op, Parts::new())
    }

    pub fn global(name: &'static str) -> Cel {
        Cel::leaf(Op::Global(name))
    }

    /// A path of fields that are always there, such as `request.userInfo.username`.
    pub fn path(dotted: &'static str) -> Cel {
        let mut keys = dotted.split('.');
        let root = Cel::global(keys.next().unwrap_or_default());
        keys.fold(root, |of, key| of.field(key, Step::REQUIRED))
    }

    pub fn source(text: &str) -> Cel {
        Cel::leaf(Op::Source(text.trim().into()))
    }

    pub fn fresh_variable() -> Cel {
        thread_local!(static NEXT: Cell<u32> = const { Cell::new(FIRST_FREE) });
        Cel::leaf(Op::Bound(NEXT.replace(NEXT.get().checked_add(1).unwrap_or(FIRST_FREE))))
    }

    pub fn op(&self) -> &Op {
        &self.0.op
    }

    pub fn parts(&self) -> &[Cel] {
        &self.0.parts
    }

    /// The node's operator and parts, for matching both at once.
    pub fn view(&self) -> (&Op, &[Cel]) {
        (self.op(), self.parts())
    }

    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Op::Str(text) = self.op() { Some(text) } else { None }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self.op() {
            Op::Int(number) => Some(*number as f64),
            Op::Double(number) => Some(*number),
            _ => None,
        }
    }

    pub fn is(&self, truth: bool) -> bool {
        matches!(self.op(), Op::Bool(own) if *own == truth)
    }

    pub fn is_literal(&self) -> bool {
        match self.op() {
            Op::List | Op::Map => self.parts().iter().all(Cel::is_literal),
            op => matches!(op, Op::Null | Op::Bool(_) | Op::Int(_) | Op::Double(_) | Op::Str(_)),
        }
    }

    pub fn any(&self, test: &mut impl FnMut(&Cel) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.any(test))
    }

    pub fn has_source(&self) -> bool {
        self.any(&mut |part| matches!(part.op(), Op::Source(_)))
    }

    pub fn contains(&self, part: &Cel) -> bool {
        self.may_contain(part) && (self == part || self.parts().iter().any(|it| it.contains(part)))
    }

    fn may_contain(&self, part: &Cel) -> bool {
        self.size() >= part.size() && part.0.leaves & !self.0.leaves == 0
    }

    pub fn list(items: impl IntoIterator<Item = impl Into<Cel>>) -> Cel {
        Cel::raw(Op::List, items.into_iter().map(Into::into).collect())
    }

    pub fn call(name: &'static str, arguments: impl IntoIterator<Item = Cel>) -> Cel {
        Cel::new(Op::Call(name), arguments)
    }

    pub fn method<const N: usize>(&self, name: &'static str, arguments: [Cel; N]) -> Cel {
        Cel::new(Op::Method(name), std::iter::once(self.clone()).chain(arguments))
    }

    pub fn wrapped(&self, op: Op) -> Cel {
        Cel::new(op, [self.clone()])
    }

    pub fn with(&self, op: Op, other: impl Into<Cel>) -> Cel {
        Cel::new(op, [self.clone(), other.into()])
    }

    pub fn named(&self, name: &str) -> Cel {
        self.wrapped(Op::Named(name.into()))
    }

    pub fn field(&self, key: impl Into<Cel>, step: Step) -> Cel {
        self.with(Op::Field(step), key)
    }

    pub fn present(&self) -> Cel {
        self.wrapped(Op::Present)
    }

    pub fn or_value(&self, default: impl Into<Cel>) -> Cel {
        self.with(Op::OrValue, default)
    }

    pub fn equals(&self, other: impl Into<Cel>) -> Cel {
        self.with(Op::Equal, other)
    }

    pub fn has_type(&self, name: &'static str) -> Cel {
        Cel::call("type", [self.clone()]).equals(Cel::global(name))
    }

    pub fn choose(&self, then: impl Into<Cel>, otherwise: impl Into<Cel>) -> Cel {
        Cel::new(Op::If, [self.clone(), then.into(), otherwise.into()])
    }

    pub fn all(parts: impl IntoIterator<Item = Cel>) -> Cel {
        Cel::new(Op::And, parts)
    }

    pub fn one_of(parts: impl IntoIterator<Item = Cel>) -> Cel {
        Cel::new(Op::Or, parts)
    }

    pub fn and(&self, other: &Cel) -> Cel {
        logic::junction(true, &[self.clone(), other.clone()])
    }

    pub fn or(&self, other: &Cel) -> Cel {
        logic::junction(false, &[self.clone(), other.clone()])
    }

    /// A loop over this range, with a body made for a fresh variable.
    pub fn each(&self, kind: Loop, body: impl FnOnce(&Cel) -> Cel) -> Cel {
        let variable = Cel::fresh_variable();
        self.looped(kind, &variable, &body(&variable))
    }

    /// Binds a free variable. It is numbered one above the loops in the body, so equal loops are equal trees.
    pub fn looped(&self, kind: Loop, variable: &Cel, body: &Cel) -> Cel {
        let mut number = 0;
        body.any(&mut |part| {
            number = if let Op::Loop(_, inner) = part.op() { number.max(inner + 1) } else { number };
            false
        });
        let body = body.renamed(variable, &Cel::leaf(Op::Bound(number)));
        fold::looped(kind, number, self, body)
    }

    /// A loop's body, with another variable in place of its own.
    fn body_with(&self, variable: &Cel) -> Cel {
        match self.view() {
            (Op::Loop(_, number), [_, body]) => body.renamed(&Cel::leaf(Op::Bound(*number)), variable),
            _ => self.clone(),
        }
    }

    fn renamed(&self, old: &Cel, new: &Cel) -> Cel {
        if self == old {
            return new.clone();
        } else if !self.may_contain(old) {
            return self.clone();
        }
        let parts: Parts = self.parts().iter().map(|part| part.renamed(old, new)).collect();
        let is_same = parts.iter().zip(self.parts()).all(|(new, old)| Rc::ptr_eq(&new.0, &old.0));
        if is_same { self.clone() } else { Cel::raw(self.op().clone(), parts) }
    }

    /// The node with each part changed, and folded again if one did change.
    pub fn map_parts(&self, mut change: impl FnMut(&Cel) -> Cel) -> Cel {
        if let (Op::Loop(kind, _), [range, _]) = self.view() {
            let variable = Cel::fresh_variable();
            let body = self.body_with(&variable);
            let (new_range, new_body) = (change(range), change(&body));
            let is_same = new_range == *range && new_body == body;
            return if is_same { self.clone() } else { new_range.looped(*kind, &variable, &new_body) };
        }
        let changed =
            self.parts().iter().map(&mut change).enumerate().find(|(index, new)| *new != self.parts()[*index]);
        let Some((index, new)) = changed else { return self.clone() };
        let (before, after) = (&self.parts()[..index], &self.parts()[index + 1..]);
        Cel::new(self.op().clone(), before.iter().cloned().chain([new]).chain(after.iter().map(change)))
    }

    /// Replaces the outermost parts for which `replacement` gives something.
    pub fn replace(&self, replacement: &impl Fn(&Cel) -> Option<Cel>) -> Cel {
        replacement(self).unwrap_or_else(|| self.map_parts(|part| part.replace(replacement)))
    }

    pub fn substitute(&self, old: &Cel, new: &Cel) -> Cel {
        // A new name for an old one leaves nothing to fold.
        if matches!((old.op(), new.op()), (Op::Global(_), Op::Global(_))) && !self.contains(new) {
            return self.renamed(old, new);
        }
        self.replace(&|part| if part == old { Some(new.clone()) } else { (!part.contains(old)).then(|| part.clone()) })
    }

    /// This chain of fields and each that it starts with, down to its root.
    fn prefixes(&self) -> impl Iterator<Item = &Cel> {
        std::iter::successors(
            Some(self),
            |path| if let (Op::Field(_), [of, _]) = path.view() { Some(of) } else { None },
        )
    }

    fn extends(&self, prefix: &Cel) -> bool {
        self.prefixes().any(|path| path == prefix)
    }

    fn is_optional_step(&self) -> bool {
        matches!(self.op(), Op::Field(step) if step.is_optional)
    }

    /// The last key that is spelt out in what it reads, to name things by.
    pub fn last_key(&self) -> Option<&str> {
        match self.view() {
            (Op::Named(name), _) => Some(name),
            (Op::Field(_), [of, key]) => key.as_str().or_else(|| of.last_key()),
            (Op::Add, parts) => parts.iter().filter_map(Cel::last_key).min_by_key(|key| key.len()),
            (Op::If, [_, then, _]) => then.last_key(),
            (_, parts) => parts.first()?.last_key(),
        }
    }
}

macro_rules! literals {
    ($($type:ty => $op:ident),*) => {$(
        impl From<$type> for Cel {
            fn from(value: $type) -> Cel {
                Cel::leaf(Op::$op(value.into()))
            }
        }
    )*};
}

impl From<bool> for Cel {
    fn from(truth: bool) -> Cel {
        thread_local!(static TRUTHS: [Cel; 2] = [false, true].map(|it| Cel::leaf(Op::Bool(it))));
        TRUTHS.with(|both| both[usize::from(truth)].clone())
    }
}

literals!(i64 => Int, f64 => Double, &str => Str, String => Str);

impl From<&Cel> for Cel {
    fn from(cel: &Cel) -> Cel {
        cel.clone()
    }
}

#[cfg(test)]
mod tests;
