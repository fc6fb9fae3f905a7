//! Whole numbers of any size, since a quantity such as `1e40` must still compare correctly.

use std::{cmp::Ordering, fmt, ops::Neg};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Decimal {
    /// Never set for zero.
    negative: bool,
    /// Least significant first, with no leading zero.
    digits: Vec<u8>,
}

impl Decimal {
    /// `digits` must all be ASCII digits.
    pub(super) fn from_digits(digits: &str) -> Self {
        Self::carried(digits.bytes().rev().map(|digit| i128::from(digit - b'0')))
    }

    pub(super) fn sign(&self) -> i8 {
        if self.negative {
            -1
        } else {
            i8::from(!self.digits.is_empty())
        }
    }

    pub(super) fn times(&self, factor: u64) -> Self {
        let product = Self::carried(
            self.digits
                .iter()
                .map(|digit| i128::from(*digit) * i128::from(factor)),
        );
        if self.negative { -product } else { product }
    }

    /// Multiplies by a power of ten, rounding away from zero.
    pub(super) fn shifted(&self, places: i32) -> Self {
        let distance = places.unsigned_abs() as usize;
        let (zeros, cut) = if places < 0 {
            (0, distance.min(self.digits.len()))
        } else {
            (distance, 0)
        };
        let (lost, kept) = self.digits.split_at(cut);
        let mut columns = vec![0; zeros];
        columns.extend(kept.iter().copied().map(i128::from).chain([0]));
        columns[0] += i128::from(lost.iter().any(|digit| *digit != 0));
        let shifted = Self::carried(columns.into_iter());
        if self.negative { -shifted } else { shifted }
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        let (large, small) = if self.compare_size(other).is_lt() {
            (other, self)
        } else {
            (self, other)
        };
        let direction = if large.negative == small.negative {
            1
        } else {
            -1
        };
        let columns = large
            .digits
            .iter()
            .zip(small.digits.iter().chain(std::iter::repeat(&0)));
        let sum = Self::carried(columns.map(|(a, b)| i128::from(*a) + direction * i128::from(*b)));
        if large.negative { -sum } else { sum }
    }

    /// The number with these column totals, which must not come to less than zero.
    fn carried(mut columns: impl Iterator<Item = i128>) -> Self {
        let (mut digits, mut carry) = (Vec::new(), 0);
        while let Some(column) = columns.next().or((carry > 0).then_some(0)) {
            digits.push((column + carry).rem_euclid(10) as u8);
            carry = (column + carry).div_euclid(10);
        }
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        Self {
            negative: false,
            digits,
        }
    }

    fn compare_size(&self, other: &Self) -> Ordering {
        let by_length = self.digits.len().cmp(&other.digits.len());
        by_length.then_with(|| self.digits.iter().rev().cmp(other.digits.iter().rev()))
    }

    pub(super) fn compare(&self, other: &Self) -> Ordering {
        let by_size = self.compare_size(other);
        let by_sign = self.sign().cmp(&other.sign());
        by_sign.then(if self.negative {
            by_size.reverse()
        } else {
            by_size
        })
    }
}

impl Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            negative: self.sign() > 0,
            digits: self.digits,
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.negative { "-0" } else { "0" })?;
        self.digits
            .iter()
            .rev()
            .try_for_each(|digit| write!(formatter, "{digit}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(number: i128) -> Decimal {
        let size = Decimal::from_digits(&number.unsigned_abs().to_string());
        if number < 0 { -size } else { size }
    }

    #[test]
    fn arithmetic_agrees_with_machine_integers() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let [a, b] = [(); 2].map(|()| i128::from(random.i64(..) >> random.u32(..64)));
            assert_eq!(decimal(a).plus(&decimal(b)), decimal(a + b));
            assert_eq!(decimal(a).compare(&decimal(b)), a.cmp(&b));
            assert_eq!(decimal(a).times(1024), decimal(a * 1024));
            assert_eq!(decimal(a).shifted(3), decimal(a * 1000));
            assert_eq!(
                decimal(a).shifted(-3),
                decimal((a + a.signum() * 999) / 1000)
            );
            assert_eq!(decimal(a).to_string().parse(), Ok(a));
        }
    }
}
