//! Resource quantities, such as `500m` and `1.5Gi`.

mod decimal;

use std::cmp::Ordering;
use std::fmt;

use self::decimal::Decimal;

const NANO_PLACES: i32 = 9;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// Kubernetes has no limit, but `1e2000000000` would take gigabytes to write out.
const MAX_EXPONENT: i32 = 1000;

/// An amount of a resource. It prints as the API server writes it.
#[derive(Debug, Clone)]
pub struct Quantity {
    nanos: Decimal,
    /// The power of ten of its last digit, if Kubernetes stores it in 64 bits. It calls a quantity an
    /// integer by that, and not by its value: `1000m` and `1.5Gi` are none.
    scale: Option<i32>,
    suffix: Suffix,
    /// Kubernetes keeps a spelling that looks canonical at a glance, such as `1.500`.
    spelling: Option<Box<str>>,
}

#[derive(Debug, Clone, Copy)]
enum Suffix {
    /// A letter for this power of ten.
    Decimal(i32),
    Exponent(i32),
    /// Two letters for this power of 1024.
    Binary(u32),
}

impl Quantity {
    pub(crate) fn from_integer(whole: i64) -> Self {
        let size = Decimal::from_digits(&whole.unsigned_abs().to_string()).shifted(NANO_PLACES);
        Self {
            nanos: if whole < 0 { -size } else { size },
            scale: Some(0),
            suffix: Suffix::Decimal(0),
            spelling: None,
        }
    }

    /// `None` if the text is no quantity.
    pub fn parse(text: &str) -> Option<Self> {
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (places, whole) = (
            i32::try_from(fraction.len()).ok()?,
            whole.trim_start_matches('0'),
        );
        let length = whole.len().max(1) + fraction.len();
        if text.is_empty() || length > MAX_EXPONENT as usize {
            return None;
        }
        let (written, suffix) = ([whole, fraction].concat(), Suffix::parse(suffix)?);
        let digits = Decimal::from_digits(&written);
        let (size, scale, looks_canonical) = match suffix {
            Suffix::Decimal(power) | Suffix::Exponent(power) => {
                let scale = power - places;
                let fits = length <= 18 && scale >= -NANO_PLACES;
                let is_short = !whole.is_empty() && !written.ends_with("000");
                (
                    digits.shifted(scale + NANO_PLACES),
                    fits.then_some(scale),
                    is_short && scale % 3 == 0,
                )
            }
            Suffix::Binary(power) => {
                let exact = digits
                    .times(1024_u64.pow(power))
                    .shifted(NANO_PLACES - places);
                let capped =
                    std::cmp::min_by(exact, Self::from_integer(i64::MAX).nanos, Decimal::compare);
                let fits = places == 0 && length + 3 * power as usize <= 14;
                (
                    capped,
                    fits.then_some(0),
                    written.parse().is_ok_and(|n: u64| !n.is_multiple_of(8)),
                )
            }
        };
        Some(Self {
            nanos: if text.starts_with('-') { -size } else { size },
            scale,
            suffix,
            spelling: (scale.is_some() && looks_canonical).then(|| text.into()),
        })
    }

    /// Rounds up to thousandths, as is done to requests and limits.
    pub fn rounded(self) -> Self {
        if self.scale.is_some_and(|scale| scale >= -3) {
            return self;
        }
        Self {
            nanos: self.nanos.shifted(3 - NANO_PLACES).shifted(NANO_PLACES - 3),
            spelling: None,
            ..self
        }
    }

    /// -1, 0 or 1.
    pub fn sign(&self) -> i8 {
        self.nanos.sign()
    }

    pub(crate) fn as_integer(&self) -> Option<i64> {
        self.scale.filter(|scale| *scale >= 0)?;
        self.nanos.shifted(-NANO_PLACES).to_string().parse().ok()
    }

    pub(crate) fn as_float(&self) -> f64 {
        let written = format!("{}e-{NANO_PLACES}", self.nanos);
        written.parse().unwrap_or(f64::NAN)
    }

    /// The sum, in the units of the first that is not zero.
    pub fn plus(&self, other: &Self) -> Self {
        let (scale, suffix) = match (self.sign(), other.sign()) {
            (_, 0) => (self.scale, self.suffix),
            (0, _) => (other.scale, other.suffix),
            _ => (self.scale.min(other.scale), self.suffix),
        };
        Self {
            nanos: self.nanos.plus(&other.nanos),
            scale,
            suffix,
            spelling: None,
        }
    }

    pub(crate) fn minus(&self, other: Self) -> Self {
        let nanos = -other.nanos;
        self.plus(&Self { nanos, ..other })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(spelling) = self
            .spelling
            .as_deref()
            .or((self.sign() == 0).then_some("0"))
        {
            return f.write_str(spelling);
        }
        let nanos = self.nanos.to_string();
        let nanos = nanos.trim_start_matches(['-', '0']);
        f.write_str(if self.sign() < 0 { "-" } else { "" })?;
        let whole = nanos
            .strip_suffix("000000000")
            .and_then(|whole| whole.parse::<u64>().ok());
        if let (Suffix::Binary(_), Some(whole @ 1024..)) = (self.suffix, whole) {
            let power = whole.trailing_zeros() as usize / 10;
            let suffix = power
                .checked_sub(1)
                .map_or("", |index| BINARY_SUFFIXES[index]);
            return write!(f, "{}{suffix}", whole >> (10 * power));
        }
        let thousands = (nanos.len() - nanos.trim_end_matches('0').len()) / 3;
        let digits = |thousands: usize| &nanos[..nanos.len() - 3 * thousands];
        match (self.suffix, 3 * thousands as i32 - NANO_PLACES) {
            (Suffix::Exponent(_), power) if power != 0 => {
                write!(f, "{}e{power}", digits(thousands))
            }
            _ => {
                let thousands = thousands.min(DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{}{}", digits(thousands), DECIMAL_SUFFIXES[thousands])
            }
        }
    }
}

impl Suffix {
    fn parse(suffix: &str) -> Option<Self> {
        let among = |names: &[&str]| names.iter().position(|name| *name == suffix);
        if let Some(index) = among(&BINARY_SUFFIXES) {
            return Some(Self::Binary(index as u32 + 1));
        }
        if let Some(index) = among(&DECIMAL_SUFFIXES) {
            return Some(Self::Decimal(3 * index as i32 - NANO_PLACES));
        }
        let power = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        (-MAX_EXPONENT..=MAX_EXPONENT)
            .contains(&power)
            .then_some(Self::Exponent(power))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.compare(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}
