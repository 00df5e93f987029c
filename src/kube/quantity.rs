//! Quantities, such as `500m` and `10Gi`.

use std::cmp::Ordering;
use std::fmt;

const NANO: i128 = 1_000_000_000;
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// Exact to a billionth, as in Kubernetes. Two are equal if their amounts are, however they are written.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    /// Like Kubernetes, it takes a suffix without digits for zero.
    pub fn parse(text: &str) -> Option<Quantity> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.bytes().take_while(|it| it.is_ascii_digit() || *it == b'.').count());
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.is_empty() || fraction.contains('.') {
            return None;
        }
        let position = |units: &[&str]| units.iter().position(|unit| *unit == suffix);
        let (notation, exponent, shift) = match (position(&DECIMAL), position(&BINARY)) {
            (Some(index), _) => (Notation::Decimal, index as i64 * 3 - 9, 0),
            (_, Some(index)) => (Notation::Binary, 0, index * 10),
            _ => (Notation::Exponent, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(), 0),
        };
        let fraction = &fraction[..fraction.len().min(18)];
        let digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
        let mantissa = digits.fold(0u128, |all, digit| all.saturating_mul(10).saturating_add(digit));
        let mantissa = mantissa.saturating_mul(1 << shift);
        let scale = exponent + 9 - fraction.len() as i64;
        let power = 10u128.saturating_pow(scale.unsigned_abs().min(40) as u32);
        let magnitude = if scale < 0 { mantissa.div_ceil(power) } else { mantissa.saturating_mul(power) };
        let magnitude = i128::try_from(magnitude).unwrap_or(i128::MAX);
        Some(Quantity { nanos: if text.starts_with('-') { -magnitude } else { magnitude }, notation })
    }

    pub fn from_integer(value: i64) -> Quantity {
        Quantity { nanos: i128::from(value) * NANO, notation: Notation::Decimal }
    }

    /// The amount in billionths.
    pub fn nanos(self) -> i128 {
        self.nanos
    }

    /// Another amount in the same notation.
    pub fn with_nanos(self, nanos: i128) -> Quantity {
        Quantity { nanos, ..self }
    }

    pub fn as_integer(self) -> Option<i64> {
        (self.nanos % NANO == 0).then(|| i64::try_from(self.nanos / NANO).ok()).flatten()
    }

    pub fn as_float(self) -> f64 {
        self.nanos as f64 / NANO as f64
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Quantity) -> bool {
        self.nanos == other.nanos
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Quantity) -> Option<Ordering> {
        Some(self.nanos.cmp(&other.nanos))
    }
}

/// The canonical spelling, which the API server stores.
impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let reduced = |mut amount: i128, base: i128, most: usize| {
            let mut steps = 0;
            while steps < most && amount % base == 0 {
                (amount, steps) = (amount / base, steps + 1);
            }
            (amount, steps)
        };
        let (amount, steps) = reduced(self.nanos, 1000, DECIMAL.len() - 1);
        match self.notation {
            _ if self.nanos == 0 => formatter.write_str("0"),
            Notation::Binary if self.nanos % NANO == 0 && self.nanos.unsigned_abs() >= 1024 * NANO as u128 => {
                let (amount, steps) = reduced(self.nanos / NANO, 1024, BINARY.len() - 1);
                write!(formatter, "{amount}{}", BINARY[steps])
            }
            Notation::Exponent if steps != 3 => write!(formatter, "{amount}e{}", steps as i32 * 3 - 9),
            _ => write!(formatter, "{amount}{}", DECIMAL[steps]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_scale_and_others_are_refused() {
        let amounts = ["2Ki", "500m", "1e3", "10GB", "1K", ""].map(|it| Quantity::parse(it).map(Quantity::as_float));
        assert_eq!(amounts, [Some(2048.0), Some(0.5), Some(1000.0), None, None, None]);
    }

    #[test]
    fn spellings_become_canonical() {
        let spelt = ["0.5", "1.5Gi", "1024Mi", "1000m", "2000", "12e6", "0.1Ki"].map(|it| Quantity::parse(it).unwrap());
        assert_eq!(spelt.map(|it| it.to_string()), ["500m", "1536Mi", "1Gi", "1", "2k", "12e6", "102400m"]);
    }

    #[test]
    fn the_canonical_spelling_keeps_the_amount() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let suffix = *random.choice(&[&DECIMAL[..], &BINARY, &["e3", "e-2"]].concat()).unwrap();
            let quantity = Quantity::parse(&format!("{}.{}{suffix}", random.i32(-3000..3000), random.u8(..))).unwrap();
            assert_eq!(Quantity::parse(&quantity.to_string()), Some(quantity));
        }
    }
}
