//! Quantities, such as `500m` and `10Gi`.

/// Near enough to order two that a person wrote. `None` if the text is no quantity.
pub fn approximate_quantity(text: &str) -> Option<f64> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let number = text.trim_end_matches(|unit: char| unit.is_ascii_alphabetic());
    let power = |units: &[&str]| units.iter().position(|unit| *unit == &text[number.len()..]).map(|index| index as i32);
    let factor = power(&DECIMAL).map(|it| 1000f64.powi(it - 3)).or(power(&BINARY).map(|it| 1024f64.powi(it + 1)))?;
    Some(number.parse::<f64>().ok()? * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_scale_and_others_are_refused() {
        let texts = ["2Ki", "500m", "1e3", "10GB", "1K", "Gi"];
        assert_eq!(texts.map(approximate_quantity), [Some(2048.0), Some(0.5), Some(1000.0), None, None, None]);
    }
}
