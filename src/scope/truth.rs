/// An answer that may be unknown. A rule reports only on `Yes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Unknown,
    Yes,
}

impl Truth {
    pub fn is_yes(self) -> bool {
        self == Truth::Yes
    }

    pub fn is_no(self) -> bool {
        self == Truth::No
    }

    pub fn all(answers: impl IntoIterator<Item = Truth>) -> Truth {
        let mut least = Truth::Yes;
        for answer in answers {
            least = least.min(answer);
            if least.is_no() {
                break;
            }
        }
        least
    }

    pub fn any(answers: impl IntoIterator<Item = Truth>) -> Truth {
        !Truth::all(answers.into_iter().map(|answer| !answer))
    }
}

impl From<bool> for Truth {
    fn from(value: bool) -> Truth {
        if value { Truth::Yes } else { Truth::No }
    }
}

impl From<Option<bool>> for Truth {
    fn from(value: Option<bool>) -> Truth {
        value.map_or(Truth::Unknown, Truth::from)
    }
}

impl std::ops::Not for Truth {
    type Output = Truth;

    fn not(self) -> Truth {
        match self {
            Truth::No => Truth::Yes,
            Truth::Unknown => Truth::Unknown,
            Truth::Yes => Truth::No,
        }
    }
}
