//! The crate's one error type.

pub(crate) mod origin;

use std::any::Any;
use std::fmt::{self, Display, Write};
use std::sync::Arc;

pub(crate) use origin::{Origin, Trace};

/// Any error that your own code hands to a pipeline.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A result whose error is [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, sorted by what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// One record could not be read or mapped. The stream goes on, and
    /// [`skip_errors`](crate::Pipeline::skip_errors) can drop it. Every other kind ends the stream.
    BadRecord,
    /// An argument, a path or the order of the calls is wrong: change the program.
    Setup,
    /// I/O failed, or your code returned [`Error::fatal`]: resume when the cause is gone.
    Environment,
    /// A checkpoint is damaged, belongs to another pipeline, or cannot be taken.
    Checkpoint,
    /// Code in a stage panicked.
    Panic,
    /// There were more bad records than `skip_errors` was allowed to drop.
    TooManyErrors,
    /// No item came within the [`stall_limit`](crate::Pipeline::stall_limit).
    Stalled,
}

/// A failure, with the stage and the record that it belongs to.
///
/// It prints on one line, with control characters escaped, such as
/// `train-007.jsonl.zst, line 1204, stage "parse": missing field "text" (the record has: id, body)`.
///
/// ```
/// use batchline::prelude::*;
///
/// let mut numbers = Pipeline::from_vec(vec!["1", "x"]).try_map(str::parse::<u8>).blocking();
/// assert_eq!(numbers.next().unwrap()?, 1);
/// let error = numbers.next().unwrap().unwrap_err();
/// assert_eq!(error.to_string(), r#"index 1, stage "map": invalid digit found in string"#);
/// assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
/// # Ok::<(), batchline::Error>(())
/// ```
// `unwrap` and a `main` that returns a `Result` print this form, so it reads as the message does.
#[derive(derive_more::Debug)]
#[debug("{self} ({:?})", self.kind())]
pub struct Error(Box<Details>);

struct Details {
    stage: Option<Arc<str>>,
    origin: Option<Origin>,
    context: Option<String>,
    verdict: Verdict,
}

/// The `source` of a fatal error. A wrapper such as `anyhow`'s hides the type of the error that it
/// holds, but not that error's sources, so the kind can be found again through this one.
#[derive(Debug)]
struct Verdict {
    kind: ErrorKind,
    cause: BoxError,
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Printable(f), "{}", self.cause)
    }
}

impl std::error::Error for Verdict {
    fn source(&self) -> Option<&Cause> {
        self.cause.source()
    }
}

type Cause = dyn std::error::Error + 'static;

/// `first`, and all the errors inside it.
fn chain(first: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(first), |&error| {
        // The `source` of an `io::Error`, like ours, passes over the error that it prints.
        let ours = Verdict::of(error).map(|ours| &*ours.cause);
        match ours.or_else(|| error.downcast_ref::<std::io::Error>()?.get_ref()) {
            Some(wrapped) => Some(wrapped as &Cause),
            None => error.source(),
        }
    })
}

impl Verdict {
    fn of(error: &Cause) -> Option<&Self> {
        error.downcast_ref::<Error>().map(|ours| &ours.0.verdict).or_else(|| error.downcast_ref())
    }
}

impl Error {
    /// Marks your own error as a failure of the environment, such as a database that is down.
    ///
    /// Returned from a closure or a [`Dataset`](crate::Dataset), it ends the stream and cannot be
    /// skipped, also from inside `anyhow`'s error, or one whose `source` gives it. Any other error
    /// from your code counts as one bad record.
    pub fn fatal(cause: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::Environment, cause)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.verdict.kind
    }

    /// Whether the stream has ended because of this error.
    pub fn is_fatal(&self) -> bool {
        self.kind() != ErrorKind::BadRecord
    }

    /// The name of the stage that failed.
    pub fn stage(&self) -> Option<&str> {
        self.0.stage.as_deref()
    }

    /// The record that was being handled.
    pub fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }

    /// The first cause of type `E`, such as the error that your own closure returned. `anyhow`
    /// hides the type of the outermost error that it holds.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        chain(&*self.0.verdict.cause).find_map(|cause| cause.downcast_ref())
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Self {
        let verdict = Verdict { kind, cause: cause.into() };
        Self(Box::new(Details { stage: None, origin: None, context: None, verdict }))
    }

    pub(crate) fn bad(cause: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::BadRecord, cause)
    }

    pub(crate) fn setup(cause: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::Setup, cause)
    }

    pub(crate) fn checkpoint(cause: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::Checkpoint, cause)
    }

    /// One of several reports of a failure. Its causes can still be found through it.
    pub(crate) fn copy_of(failure: &Arc<Self>) -> Self {
        Self::new(failure.kind(), failure.clone())
    }

    /// Takes an error from user code: one of ours that is fatal stays so, and any other becomes
    /// `kind`. A bad record of another pipeline that ends this one must not look skippable.
    pub(crate) fn adopt(kind: ErrorKind, cause: BoxError) -> Self {
        match cause.downcast::<Self>() {
            Ok(ours) if ours.is_fatal() => *ours,
            Ok(mut ours) => {
                ours.0.verdict.kind = kind;
                *ours
            }
            Err(other) => {
                let inside = chain(&*other).find_map(Verdict::of).map(|ours| ours.kind);
                let fatal = inside.filter(|&kind| kind != ErrorKind::BadRecord);
                Self::new(fatal.unwrap_or(kind), other)
            }
        }
    }

    pub(crate) fn panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::new(ErrorKind::Panic, text.unwrap_or("no message")).context("panicked")
    }

    /// Puts `what` before the message.
    pub(crate) fn context(mut self, what: impl Display) -> Self {
        self.0.context = Some(match self.0.context.take() {
            Some(inner) => format!("{what}: {inner}"),
            None => what.to_string(),
        });
        self
    }

    /// Names the stage, unless an earlier one has claimed the error.
    pub(crate) fn in_stage(mut self, stage: &Arc<str>) -> Self {
        self.0.stage.get_or_insert_with(|| stage.clone());
        self
    }

    pub(crate) fn at(mut self, origin: Origin) -> Self {
        self.0.origin.get_or_insert(origin);
        self
    }
}

/// Runs user code, and turns its panic into an error.
#[inline]
pub(crate) fn catch_panic<T>(code: impl FnOnce() -> T) -> Result<T> {
    // Whatever the panic interrupted is dropped unread, because the error ends the stream.
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(code)).map_err(Error::panic)
}

/// Escapes control characters, so that a file's name or content cannot drive a terminal.
pub(crate) struct Printable<W>(pub W);

impl<W: Write> Write for Printable<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| match c.is_control() {
            true => write!(self.0, "{}", c.escape_default()),
            false => self.0.write_char(c),
        })
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = Printable(f);
        match (&self.0.origin, &self.0.stage) {
            (Some(origin), Some(stage)) => write!(f, "{origin}, stage \"{stage}\": ")?,
            (Some(origin), None) => write!(f, "{origin}: ")?,
            (None, Some(stage)) => write!(f, "stage \"{stage}\": ")?,
            (None, None) => {}
        }
        if let Some(context) = &self.0.context {
            write!(f, "{context}: ")?;
        }
        write!(f, "{}", self.0.verdict.cause)
    }
}

impl std::error::Error for Error {
    // The message has the cause's own, which a report of the chain need not print twice. But a fatal
    // error has no other way to show its kind through a wrapper.
    fn source(&self) -> Option<&Cause> {
        if self.is_fatal() { Some(&self.0.verdict) } else { self.0.verdict.source() }
    }
}

/// `Ok(())` if a condition holds, and otherwise a setup error whose message is formatted from the rest.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if $holds { Ok(()) } else { Err($crate::error::Error::setup(format!($($message)+))) }
    };
}

pub(crate) use require;

/// Refuses a size of zero.
pub(crate) fn positive(what: &str, value: usize) -> Result<()> {
    require!(value > 0, "{what} is 0, but must be at least 1")
}
