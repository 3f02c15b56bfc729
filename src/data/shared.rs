//! A range of a buffer of any element type, which clones share.

use std::any::Any;
use std::fmt::{self, Debug};
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use super::buffer::{ALIGNMENT, Buffer};
use super::element::{Element, ElementType, typed};
use crate::error::{Error, Result};

/// The values of a tensor or of a sparse array. They are copied when one of several owners writes.
#[derive(Clone)]
pub(crate) struct SharedBuffer {
    element: ElementType,
    /// A `Buffer` of that type.
    buffer: Arc<dyn Any + Send + Sync + RefUnwindSafe>,
    range: Range<usize>,
}

impl SharedBuffer {
    pub fn new<E: Element>(values: impl Into<Buffer<E>>) -> Self {
        let buffer = values.into();
        Self { element: E::TYPE, range: 0..buffer.len(), buffer: Arc::new(buffer) }
    }

    pub fn element_type(&self) -> ElementType {
        self.element
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn slice(&self, Range { start, end }: Range<usize>) -> Self {
        Self { range: self.range.start + start..self.range.start + end, ..self.clone() }
    }

    pub fn get<E: Element>(&self) -> Result<&[E]> {
        match (&*self.buffer as &dyn Any).downcast_ref::<Buffer<E>>() {
            Some(buffer) => Ok(&buffer[self.range.clone()]),
            None => Err(Error::bad(format!("the values are {}, not {}", self.element, E::TYPE))),
        }
    }

    pub fn get_mut<E: Element>(&mut self) -> Result<&mut [E]> {
        if self.unique::<E>().is_none() {
            *self = Self::new(self.copy::<E>()?);
        }
        let range = self.range.clone();
        Ok(&mut self.unique().expect("a new copy has one owner")[range])
    }

    /// The buffer itself if these are all its values and it has no other owner, or else a plain copy.
    pub fn into_buffer<E: Element>(mut self) -> Result<Buffer<E>> {
        let len = self.len();
        match self.unique::<E>().filter(|buffer| buffer.len() == len) {
            Some(buffer) => Ok(std::mem::replace(buffer, Vec::new().into())),
            None => Ok(self.get()?.to_vec().into()),
        }
    }

    pub fn into_aligned(self) -> Result<Self> {
        typed!(self.element, E => match self.get::<E>()?.as_ptr().addr() % ALIGNMENT {
            0 => Ok(self),
            _ => self.copy::<E>().map(Self::new),
        })
    }

    pub fn cast(&self, to: ElementType) -> Result<Self> {
        if self.element == to {
            return Ok(self.clone());
        }
        typed!(self.element, From => typed!(to, To => cast::<From, To>(self.get()?).map(Self::new)))
    }

    fn unique<E: Element>(&mut self) -> Option<&mut Buffer<E>> {
        (Arc::get_mut(&mut self.buffer)? as &mut dyn Any).downcast_mut()
    }

    fn copy<E: Element>(&self) -> Result<Buffer<E>> {
        let (values, mut copy) = (self.get()?, Buffer::with_room(self.len())?);
        copy.extend_from_slice(values);
        Ok(copy)
    }
}

fn cast<From: Element, To: Element>(values: &[From]) -> Result<Buffer<To>> {
    // Two loops with no early exit in the second, which can then be vectorised.
    if let Some(value) = values.iter().find(|value| To::narrow(value.widen()).is_none()) {
        return Err(Error::bad(format!("{value:?} does not fit in {}", To::TYPE)));
    }
    let mut cast = Buffer::with_room(values.len())?;
    cast.extend(values.iter().map(|value| To::narrow(value.widen()).unwrap_or_default()));
    Ok(cast)
}

impl PartialEq for SharedBuffer {
    fn eq(&self, other: &Self) -> bool {
        typed!(self.element, E => self.get::<E>().ok() == other.get().ok())
    }
}

impl Debug for SharedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        typed!(self.element, E => write!(f, "{} {:?}", E::TYPE, self.get::<E>().unwrap_or_default()))
    }
}
