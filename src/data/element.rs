//! The types of numbers, and a buffer of any one of them.

use std::fmt::{self, Debug, Display};

use crate::error::{Error, Result};

/// A number type that a [`Tensor`](super::Tensor) can hold. It cannot be implemented elsewhere.
pub trait Element:
    Stored + Copy + Default + PartialEq + Debug + Display + Send + Sync + 'static
{
    /// Its name as a value.
    const TYPE: ElementType;
}

/// Any element, without loss.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

/// The private half of [`Element`].
pub trait Stored: Sized + std::str::FromStr {
    #[doc(hidden)]
    fn wrap(values: Vec<Self>) -> Values;
    #[doc(hidden)]
    fn view(values: &Values) -> Option<&[Self]>;
    #[doc(hidden)]
    fn view_mut(values: &mut Values) -> Option<&mut Vec<Self>>;
    #[doc(hidden)]
    fn widen(self) -> Number;
    /// `None` if the number is out of range. A fraction is cut off towards 0.
    #[doc(hidden)]
    fn narrow(number: Number) -> Option<Self>;
    #[doc(hidden)]
    fn plus(self, other: Self) -> Option<Self>;
}

macro_rules! arithmetic {
    (whole) => {
        #[inline]
        fn widen(self) -> Number {
            Number::Whole(self.into())
        }

        #[inline]
        fn narrow(number: Number) -> Option<Self> {
            match number {
                Number::Whole(whole) => whole.try_into().ok(),
                Number::Real(real) => (real as i128).try_into().ok().filter(|_| !real.is_nan()),
            }
        }

        #[inline]
        fn plus(self, other: Self) -> Option<Self> {
            self.checked_add(other)
        }
    };
    (half) => {
        #[inline]
        fn widen(self) -> Number {
            Number::Real(self.into())
        }

        #[inline]
        fn narrow(number: Number) -> Option<Self> {
            let real = f64::narrow(number)?;
            // `half` ignores the lower 32 bits, and would take what is just over half-way for a tie.
            let sticky = u64::from(real.to_bits() as u32 != 0) << 32;
            Some(Self::from_f64_const(f64::from_bits(real.to_bits() | sticky)))
                .filter(|narrow| narrow.is_finite() || !real.is_finite())
        }

        #[inline]
        fn plus(self, other: Self) -> Option<Self> {
            Some(self + other)
        }
    };
    (real) => {
        #[inline]
        fn widen(self) -> Number {
            Number::Real(self.into())
        }

        #[inline]
        fn narrow(number: Number) -> Option<Self> {
            match number {
                Number::Whole(whole) => Some(whole as Self),
                Number::Real(real) => {
                    Some(real as Self).filter(|narrow| narrow.is_finite() || !real.is_finite())
                }
            }
        }

        #[inline]
        fn plus(self, other: Self) -> Option<Self> {
            Some(self + other)
        }
    };
}

/// `$d` is a dollar sign, for the inner macro's own variables.
macro_rules! elements {
    ($d:tt $($name:ident: $type:ty as $text:literal, $kind:ident;)*) => {
        /// The type of the numbers in a tensor.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", $text, "`")] $name,)*
        }

        impl Display for ElementType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$name => $text,)* })
            }
        }

        /// A buffer of one element type.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Values {
            $($name(Vec<$type>),)*
        }

        impl Values {
            pub fn element_type(&self) -> ElementType {
                match self { $(Self::$name(_) => ElementType::$name,)* }
            }

            pub fn len(&self) -> usize {
                match self { $(Self::$name(values) => values.len(),)* }
            }
        }

        $(
            impl Element for $type {
                const TYPE: ElementType = ElementType::$name;
            }

            impl Stored for $type {
                fn wrap(values: Vec<Self>) -> Values {
                    Values::$name(values)
                }

                fn view(values: &Values) -> Option<&[Self]> {
                    if let Values::$name(values) = values { Some(values) } else { None }
                }

                fn view_mut(values: &mut Values) -> Option<&mut Vec<Self>> {
                    if let Values::$name(values) = values { Some(values) } else { None }
                }

                arithmetic!($kind);
            }
        )*

        /// Evaluates an expression with `$alias` as the Rust type of an [`ElementType`].
        macro_rules! typed {
            ($d element:expr, $d alias:ident => $d body:expr) => {
                match $d element {
                    $($crate::data::ElementType::$name => {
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
    U8: u8 as "u8", whole;
    U16: u16 as "u16", whole;
    U32: u32 as "u32", whole;
    U64: u64 as "u64", whole;
    I8: i8 as "i8", whole;
    I16: i16 as "i16", whole;
    I32: i32 as "i32", whole;
    I64: i64 as "i64", whole;
    F16: half::f16 as "f16", half;
    F32: f32 as "f32", real;
    F64: f64 as "f64", real;
}

impl ElementType {
    /// Whether transforms can compute with it.
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }
}

impl Values {
    pub fn get<E: Element>(&self) -> Result<&[E]> {
        E::view(self).ok_or_else(|| other_type::<E>(self.element_type()))
    }

    pub fn get_mut<E: Element>(&mut self) -> Result<&mut Vec<E>> {
        let found = self.element_type();
        E::view_mut(self).ok_or_else(|| other_type::<E>(found))
    }

    pub fn cast(self, to: ElementType) -> Result<Self> {
        if self.element_type() == to {
            return Ok(self);
        }
        typed!(self.element_type(), From => {
            let values = self.get::<From>()?;
            typed!(to, To => cast::<From, To>(values).map(To::wrap))
        })
    }
}

fn cast<From: Element, To: Element>(values: &[From]) -> Result<Vec<To>> {
    // Two loops with no early exit in the second, which can then be vectorised.
    match values.iter().find(|value| To::narrow(value.widen()).is_none()) {
        Some(value) => Err(Error::bad(format!("{value:?} does not fit in {}", To::TYPE))),
        None => {
            Ok(values.iter().map(|value| To::narrow(value.widen()).unwrap_or_default()).collect())
        }
    }
}

fn other_type<E: Element>(found: ElementType) -> Error {
    Error::bad(format!("the values are {found}, not {}", E::TYPE))
}

/// An empty buffer with room for `len` values. A size that a file claims may be far too large.
pub(crate) fn with_room<E>(len: usize) -> Result<Vec<E>> {
    let mut values = Vec::new();
    let full =
        |error| Error::fatal(error).context(format_args!("there is no room for {len} values"));
    values.try_reserve_exact(len).map_err(full)?;
    Ok(values)
}

/// [`with_room`] for `len` zeros, whose pages the system need not supply until they are written.
#[cfg(feature = "image")]
pub(crate) fn zeros<E: Clone + Default>(len: usize) -> Result<Vec<E>> {
    drop(with_room::<E>(len)?);
    Ok(vec![E::default(); len])
}
