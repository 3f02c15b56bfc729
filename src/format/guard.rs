//! Holding a user's format to the contract, and to the limit on a record.

use super::cut::CUT;
use super::options::over_limit;
use super::{Format, Input, Next};
use crate::error::{BoxError, Error, catch_panic};

/// How far a format can look beyond a record of the greatest size, to find its end.
const LOOKAHEAD: usize = 64 << 10;

/// Checkpoints hold no greater number.
const GREATEST_NUMBER: u64 = 1 << 60;

#[derive(Clone)]
pub(crate) struct Guarded<F> {
    format: F,
    limit: usize,
    has_ended_header: bool,
}

/// A record, with the number of bytes that were taken for it.
pub(crate) struct Measured<R>(R, pub usize);

impl<F: Format> Guarded<F> {
    pub fn new(format: F, limit: usize) -> Self {
        Self { format, limit, has_ended_header: false }
    }

    /// The error for a format that has broken the contract.
    fn breach(how: &str) -> BoxError {
        Error::setup(format!("the format \"{}\" {how}", F::NAME)).into()
    }

    /// Ends rise and lie in the file, so no format can give records for ever.
    fn check_record(input: &Input) -> Result<(), BoxError> {
        let (position, (first, last)) = (input.position(), input.numbers);
        let end = input.end.filter(|&end| end > 0).unwrap_or(position);
        Err(Self::breach(&if end > position {
            format!("ended a record at byte {end}, but has taken only {position}")
        } else if end <= input.last_end {
            "gave a record that has no bytes: take or skip them first".into()
        } else if last <= input.last_number || last > GREATEST_NUMBER || first > last {
            format!("numbered a record {first}..={last}, after {}", input.last_number)
        } else {
            return Ok(());
        }))
    }
}

impl<F: Format> Format for Guarded<F> {
    type Record = Measured<F::Record>;
    type Item = F::Item;
    const NAME: &'static str = F::NAME;
    const UNIT: &'static str = F::UNIT;
    const IS_TEXT: bool = F::IS_TEXT;
    const HAS_HEADER: bool = F::HAS_HEADER;

    fn cut(&mut self, input: &mut Input) -> Result<Next<Self::Record>, BoxError> {
        // The format never sees more, so the limit does not depend on how the bytes arrive.
        input.window = self.limit.saturating_add(LOOKAHEAD);
        let next = loop {
            let before = input.position();
            match catch_panic(|| self.format.cut(input))?? {
                // It has got past something, such as a comment, and a record may follow that.
                Next::More if input.position() > before => {}
                next => break next,
            }
        };
        let is_held_back = matches!(next, Next::More) && input.len() < input.held;
        let is_at_top = !self.has_ended_header && input.last_number == 0;
        if is_held_back || input.taken > self.limit {
            return Err(over_limit("record", self.limit).into());
        }
        match next {
            Next::Record(record) => {
                Self::check_record(input).map(|()| Next::Record(Measured(record, input.taken)))
            }
            Next::Bad(cause) => Self::check_record(input).map(|()| Next::Bad(cause)),
            Next::Dropped => Self::check_record(input).map(|()| Next::Dropped),
            Next::Header if self.has_ended_header => Err(Self::breach("ended its header twice")),
            Next::Header if !is_at_top => {
                Err(Self::breach("ended its header after a record, or lacks `HAS_HEADER`"))
            }
            Next::Header => {
                (self.has_ended_header, input.taken) = (true, 0);
                Ok(Next::Header)
            }
            // What has been taken at the top may be a whole header, in a file with no records.
            Next::More if input.is_last() && input.taken > 0 && !(F::HAS_HEADER && is_at_top) => {
                Err(CUT.into())
            }
            Next::More => Ok(Next::More),
        }
    }

    fn parse(&self, Measured(record, _): Self::Record) -> Result<F::Item, BoxError> {
        catch_panic(|| self.format.parse(record))?
    }

    fn is_quick(&self) -> bool {
        self.format.is_quick()
    }

    fn is_start(head: &[u8]) -> Option<bool> {
        F::is_start(head)
    }
}
