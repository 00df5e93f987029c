//! Kyverno's arithmetic on numbers, quantities and durations.

use crate::kube::{Duration, Quantity};
use crate::yaml::{Node, Value};

const NANO: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
enum Operand {
    Number(f64),
    Amount(Quantity),
    Time(Duration),
}

impl Operand {
    fn read(node: &Node) -> Option<Operand> {
        match &node.value {
            Value::Float(number) => Some(Operand::Number(*number)),
            Value::Str(text) => {
                Quantity::parse(text).map(Operand::Amount).or_else(|| Duration::parse(text).map(Operand::Time))
            }
            _ => None,
        }
    }
}

pub(super) fn apply(name: &str, left: &Node, right: &Node) -> Option<Node> {
    use Operand::{Amount, Number, Time};
    let exact = |number: f64| Quantity::parse(&number.to_string()).map(Quantity::nanos);
    let whole = |number: f64| (number.fract() == 0.0).then_some(number as i64);
    let ratio = |left: f64, right: f64| (right != 0.0).then(|| left / right);
    let result = match (name, Operand::read(left)?, Operand::read(right)?) {
        ("add", Number(left), Number(right)) => Number(left + right),
        ("add", Amount(left), Amount(right)) => {
            let notation = if left.nanos() == 0 { right } else { left };
            Amount(notation.with_nanos(left.nanos().checked_add(right.nanos())?))
        }
        ("add", Time(left), Time(right)) => Time(Duration(left.0.wrapping_add(right.0))),
        ("subtract", Number(left), Number(right)) => Number(left - right),
        ("subtract", Amount(left), Amount(right)) => Amount(left.with_nanos(left.nanos().checked_sub(right.nanos())?)),
        ("subtract", Time(left), Time(right)) => Time(Duration(left.0.wrapping_sub(right.0))),
        ("multiply", Number(left), Number(right)) => Number(left * right),
        ("multiply", Amount(amount), Number(by)) | ("multiply", Number(by), Amount(amount)) => {
            Amount(amount.with_nanos(amount.nanos().checked_mul(exact(by)?)? / NANO))
        }
        ("multiply", Time(time), Number(by)) | ("multiply", Number(by), Time(time)) => {
            Time(Duration::from_seconds(time.seconds() * by))
        }
        ("divide", Number(left), Number(right)) => Number(ratio(left, right)?),
        ("divide", Amount(left), Amount(right)) => Number(ratio(left.as_float(), right.as_float())?),
        ("divide", Time(left), Time(right)) => Number(ratio(left.seconds(), right.seconds())?),
        ("divide", Time(time), Number(by)) => Time(Duration::from_seconds(ratio(time.seconds(), by)?)),
        ("divide", Amount(amount), Number(by)) => {
            // The quotient keeps only as many decimals as its operands have.
            let (dividend, divisor) = (amount.nanos(), exact(by)?);
            let coarsest = if dividend % NANO == 0 { NANO } else { NANO / 1000 };
            let mut units = std::iter::successors(Some(coarsest), |unit| (*unit > 1).then_some(unit / 10));
            let unit = units.find(|unit| dividend % unit == 0 && divisor % unit == 0)?;
            Amount(amount.with_nanos(dividend.checked_mul(NANO)?.checked_div(divisor)? / unit * unit))
        }
        ("modulo", Number(left), Number(right)) => Number(whole(left)?.checked_rem(whole(right)?)? as f64),
        ("modulo", Amount(left), Amount(right)) => {
            Amount(left.with_nanos(i128::from(left.as_integer()?.checked_rem(right.as_integer()?)?) * NANO))
        }
        ("modulo", Time(left), Time(right)) => Time(Duration(left.0.checked_rem(right.0)?)),
        _ => return None,
    };
    Some(match result {
        Number(number) => number.into(),
        Amount(amount) => amount.to_string().into(),
        Time(time) => time.to_string().into(),
    })
}
