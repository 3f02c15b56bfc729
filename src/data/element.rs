//! The types of the values in a tensor, and the conversions among them.

use std::fmt::{Debug, Display};
use std::panic::RefUnwindSafe;
use std::str::FromStr;

use half::{bf16, f16};

/// A type that a [`Tensor`](super::Tensor) can hold: a number or `bool`. It cannot be implemented
/// elsewhere.
pub trait Element:
    Numeric + Copy + Default + PartialEq + Debug + Display + Send + Sync + 'static
{
    /// Its name as a value.
    const TYPE: ElementType;
}

/// Any element, without loss. A `bool` is 0 or 1.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

/// Whether a float stands for an integer. A larger one may have been rounded.
pub(crate) fn is_whole(float: f64) -> bool {
    float.fract() == 0.0 && float.abs() < (1u64 << 53) as f64
}

/// The private half of [`Element`].
pub trait Numeric: Sized + FromStr + RefUnwindSafe {
    #[doc(hidden)]
    fn widen(self) -> Number;
    /// `None` if the number is out of range. A fraction is cut off towards 0.
    #[doc(hidden)]
    fn narrow(number: Number) -> Option<Self>;
    #[doc(hidden)]
    fn plus(self, other: Self) -> Option<Self>;
    /// There must be exactly as many bytes as it takes.
    #[doc(hidden)]
    fn from_bytes(bytes: &[u8], is_big_endian: bool) -> Self;
}

/// Implements [`Numeric`] for types that widen to one kind of [`Number`].
macro_rules! numeric {
    ($($type:ty),*: $kind:ident, $narrow:expr, $plus:expr) => {$(
        impl Numeric for $type {
            #[inline]
            fn widen(self) -> Number {
                Number::$kind(self.into())
            }

            #[inline]
            fn narrow(number: Number) -> Option<Self> {
                $narrow(number)
            }

            #[inline]
            fn plus(self, other: Self) -> Option<Self> {
                $plus(self, other)
            }

            #[inline]
            fn from_bytes(bytes: &[u8], is_big_endian: bool) -> Self {
                let bytes = bytes.try_into().expect("the caller has cut them to size");
                if is_big_endian { Self::from_be_bytes(bytes) } else { Self::from_le_bytes(bytes) }
            }
        }
    )*};
}

numeric!(u8, u16, u32, u64, i8, i16, i32, i64: Integer, to_integer, Self::checked_add);
numeric!(
    f32, f64: Float,
    |number| match number {
        Number::Integer(integer) => Some(integer as Self),
        Number::Float(float) => Some(float as Self).filter(|x| x.is_finite() || !float.is_finite()),
    },
    |a, b| Some(a + b)
);
numeric!(
    f16, bf16: Float,
    |number| {
        let float = with_sticky_bit(number);
        Some(Self::from_f64_const(float)).filter(|x| x.is_finite() || !float.is_finite())
    },
    |a, b| Some(a + b)
);

#[inline]
fn to_integer<E: TryFrom<i128>>(number: Number) -> Option<E> {
    match number {
        Number::Integer(integer) => integer.try_into().ok(),
        Number::Float(float) => (float as i128).try_into().ok().filter(|_| !float.is_nan()),
    }
}

/// A float that rounds to 16 bits as `number` does. `half` ignores the lower 32 bits of an `f64`, and
/// would take what is just over half-way for a tie, so the next bit is set if any below it was.
#[inline]
fn with_sticky_bit(number: Number) -> f64 {
    let float = match number {
        Number::Float(float) => float,
        Number::Integer(integer) if integer.unsigned_abs() < 1 << 53 => integer as i64 as f64,
        // The same for the bits that an `f64` has no room for.
        Number::Integer(integer) => {
            (integer & !0xffff | i128::from(integer as u16 != 0) << 16) as f64
        }
    };
    f64::from_bits(float.to_bits() | u64::from(float.to_bits() as u32 != 0) << 32)
}

impl Numeric for bool {
    #[inline]
    fn widen(self) -> Number {
        Number::Integer(self.into())
    }

    #[inline]
    fn narrow(number: Number) -> Option<Self> {
        match number {
            Number::Integer(0) | Number::Float(0.0) => Some(false),
            Number::Integer(1) | Number::Float(1.0) => Some(true),
            _ => None,
        }
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(self | other)
    }

    #[inline]
    fn from_bytes(bytes: &[u8], _: bool) -> Self {
        bytes[0] != 0
    }
}

/// `$d` is a dollar sign, for the inner macro's own variables.
macro_rules! elements {
    ($d:tt $($name:ident: $type:ty as $text:literal;)*) => {
        /// The type of the values in a tensor.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", $text, "`")] #[display($text)] $name,)*
        }

        $(impl Element for $type {
            const TYPE: ElementType = ElementType::$name;
        })*

        /// Evaluates an expression with `$alias` as the Rust type of an [`ElementType`].
        macro_rules! typed {
            ($d element:expr, $d alias:ident => $d body:expr) => {
                match $d element {
                    $($crate::data::element::ElementType::$name => {
                        type $d alias = $type;
                        $d body
                    })*
                }
            };
        }
        pub(crate) use typed;
    };
}

elements! { $
    U8: u8 as "u8";
    U16: u16 as "u16";
    U32: u32 as "u32";
    U64: u64 as "u64";
    I8: i8 as "i8";
    I16: i16 as "i16";
    I32: i32 as "i32";
    I64: i64 as "i64";
    F16: half::f16 as "f16";
    F32: f32 as "f32";
    F64: f64 as "f64";
    BF16: half::bf16 as "bf16";
    Bool: bool as "bool";
}

impl ElementType {
    /// The size of one value, in bytes.
    pub fn size(self) -> usize {
        typed!(self, E => size_of::<E>())
    }
}
