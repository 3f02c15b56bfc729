//! Files that hold nothing but token ids.

mod check;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::description::{Description, describe};
use super::files::Files;
use super::spans::Spans;
use crate::data::buffer::Buffer;
use crate::data::{Element, Tensor};
use crate::error::{BoxError, Result, positive, require};
use crate::pipeline::dataset::{Access, Dataset};
use crate::random::digest::Digest;
use crate::stats::left_out::LeftOut;
use crate::storage::decompress::Compression;
use crate::storage::file::Listed;
use crate::storage::map::map_content;
use crate::storage::map_check::MapCheck;
use crate::system::processor::{prefetch_line, prefetch_lines, vectorised};

/// Checkpoints know this many of a file's first bytes, since token files are often cut to one size.
const HEAD: usize = 256;

/// How a token file stores an id. Both are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenType {
    /// Two bytes, as nanoGPT writes GPT-2's ids.
    U16,
    /// Four bytes.
    U32,
}

impl TokenType {
    fn bytes(self) -> usize {
        match self {
            Self::U16 => 2,
            Self::U32 => 4,
        }
    }
}

/// Flat files of token ids, mapped into memory. Clones share the maps.
///
/// They are what nanoGPT and llm.c write, and the `.bin` files of Megatron. The header that llm.c
/// writes is passed over. Read them in [`windows`](Self::windows).
///
/// The files must not be cut or rewritten while they are open: as with any map, that can end the
/// process.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::reader::{TokenFiles, TokenType, TokenWindow};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("train.bin");
///
/// std::fs::write(&path, [1u16, 2, 3, 4, 5].map(u16::to_le_bytes).concat())?;
/// // Each window has two inputs, and one token more for the targets.
/// let windows = TokenFiles::open(&path, TokenType::U16)?.windows(3, 2)?;
/// let batches = sampler::sequential(windows.len()).batch(8).fetch(windows, Auto);
/// let mut batches = batches.try_par_map(Auto, |batch| TokenWindow::tensor::<i64>(&batch)).blocking();
/// assert_eq!(batches.next().unwrap()?.values::<i64>()?, [1, 2, 3, 3, 4, 5]);
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("TokenFiles({:?})", description.identity)]
pub struct TokenFiles {
    maps: Arc<[Bytes]>,
    paths: Arc<[PathBuf]>,
    changes: Arc<MapCheck>,
    token: TokenType,
    description: Description,
}

impl TokenFiles {
    /// Maps the [files](Files) that `paths` stand for. Those behind a URL are first copied into
    /// the temporary folder.
    ///
    /// # Errors
    ///
    /// If one is missing, empty or cut. If it is plainly something else, such as text, a compressed
    /// or NPY file, a Megatron index or one of llm.c's evaluation files. If its ids are of another
    /// type than `token`, by llm.c's header, by a Megatron index beside it, or by its bytes.
    pub fn open(paths: impl Into<Files>, token: TokenType) -> Result<Self> {
        let found = paths.into().find()?;
        // An index sorts after its tokens, which could take long to copy.
        for file in found.files.iter().filter(|file| file.path.extension() == Some("idx".as_ref()))
        {
            check::refuse_index(&file.head()?).map_err(|error| file.locate(error))?;
        }
        let open = |file: &Listed| {
            let map = map_content(file, Compression::Plain)?;
            let start =
                check::start_of_ids(file, &map, token).map_err(|error| file.locate(error))?;
            Ok(map.slice(start..))
        };
        let maps: Arc<[Bytes]> = found.files.iter().map(open).collect::<Result<_>>()?;
        let add_head = |digest: Digest, map: &Bytes| digest.bytes(&map[..map.len().min(HEAD)]);
        let heads = maps.iter().fold(Digest::default(), add_head).finish();
        let more = format!("first ids #{heads:016x}, {} bytes a token", token.bytes());
        let description = describe(&found)?.and(more);
        let changes = Arc::new(MapCheck::new(&found.files));
        let paths = found.files.into_iter().map(|file| file.path).collect();
        Ok(Self { maps, paths, changes, token, description })
    }

    /// The number of tokens in all the files.
    pub fn token_count(&self) -> usize {
        self.maps.iter().map(|map| map.len() / self.token.bytes()).sum()
    }

    /// The dataset of the windows of `len` tokens that start every `stride` tokens of each file.
    ///
    /// With a stride of `len`, the windows are fixed and do not overlap. With a stride of 1,
    /// [`sampler::random`](crate::sampler::random) draws windows that start anywhere. No window
    /// spans two files, so a file's last tokens may be in none. A file that is shorter than a window
    /// is reported as [left out](Dataset::left_out).
    ///
    /// # Errors
    ///
    /// If `len` or `stride` is 0, or no file has `len` tokens.
    pub fn windows(&self, len: usize, stride: usize) -> Result<TokenWindows> {
        positive("the length of a window", len)?;
        positive("the stride", stride)?;
        let tokens = self.maps.iter().map(|map| map.len() / self.token.bytes());
        let mut windows = Spans::default();
        for tokens in tokens.clone() {
            windows.push(tokens.checked_sub(len).map_or(0, |room| room / stride + 1), ());
        }
        let short = tokens.clone().zip(&*self.paths).filter(|&(tokens, _)| tokens < len);
        let short = Vec::from_iter(short.map(|(_, path)| (path.clone(), "shorter than a window")));
        let left_out = [&self.description.left_out[..], &LeftOut::summarise(&short)].concat();
        let most = tokens.max().unwrap_or(0);
        require!(most >= len, "a window has {len} tokens, but the longest file has {most}")?;
        Ok(TokenWindows { files: self.clone(), windows, len, stride, left_out })
    }
}

/// The dataset of [`TokenFiles::windows`].
#[derive(Clone, Debug)]
pub struct TokenWindows {
    files: TokenFiles,
    windows: Spans<()>,
    len: usize,
    stride: usize,
    left_out: Vec<LeftOut>,
}

impl TokenWindows {
    #[inline]
    fn window(
        &self,
        index: usize,
        check: impl Fn(usize) -> Result<()>,
    ) -> Result<TokenWindow, BoxError> {
        let ((file, window), token) = (self.windows.find(index)?, self.files.token);
        check(file)?;
        let (map, first) = (&self.files.maps[file], window * self.stride);
        Ok(TokenWindow {
            bytes: map.slice(first * token.bytes()..(first + self.len) * token.bytes()),
            token,
        })
    }
}

impl Dataset for TokenWindows {
    type Item = TokenWindow;

    fn len(&self) -> usize {
        self.windows.len()
    }

    async fn get(&self, index: usize) -> Result<TokenWindow, BoxError> {
        self.window(index, self.files.changes.for_now())
    }

    async fn get_many(&self, indices: &[usize]) -> Vec<Result<TokenWindow, BoxError>> {
        let check = self.files.changes.for_now();
        indices.iter().map(|&index| self.window(index, &check)).collect()
    }

    fn access(&self) -> Access {
        Access::InMemory
    }

    fn identity(&self) -> String {
        format!("{}, {} tokens every {}", self.files.description.identity, self.len, self.stride)
    }

    fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }
}

/// A window of a token file. The disk is not read until its ids are, so do that in a `par_map`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenWindow {
    bytes: Bytes,
    token: TokenType,
}

impl TokenWindow {
    /// The ids.
    pub fn to_vec<E: From<u32>>(&self) -> Vec<E> {
        Self::stack(std::slice::from_ref(self))
    }

    /// The ids of all the windows, as one row-major array. [`tensor`](Self::tensor) is faster for
    /// batches, because it writes into the memory of those that were dropped.
    pub fn stack<E: From<u32>>(windows: &[Self]) -> Vec<E> {
        let mut ids = Vec::with_capacity(windows.iter().map(Self::len).sum()).into();
        Self::append(windows, &mut ids);
        ids.into_vec()
    }

    /// The ids of all the windows, as a tensor of `[windows, tokens]`.
    ///
    /// # Errors
    ///
    /// If the windows differ in length, or memory runs out.
    pub fn tensor<E: Element + From<u32>>(windows: &[Self]) -> Result<Tensor> {
        let len = windows.first().map_or(0, Self::len);
        for other in windows.iter().map(Self::len) {
            require!(other == len, "windows of {len} and {other} tokens cannot be stacked")?;
        }
        let mut ids = Buffer::<E>::with_room(windows.len().saturating_mul(len))?;
        Self::append(windows, &mut ids);
        Ok(Tensor::from_buffer(vec![windows.len(), len], ids))
    }

    fn len(&self) -> usize {
        self.bytes.len() / self.token.bytes()
    }

    fn append<E: From<u32>>(windows: &[Self], ids: &mut Buffer<E>) {
        // Windows lie far apart, and each starts with a walk through the page tables.
        windows.iter().for_each(|window| prefetch_lines(&window.bytes));
        vectorised(
            #[inline(always)]
            || {
                for (at, Self { bytes, token }) in windows.iter().enumerate() {
                    let next = windows.get(at + 1).map_or(&[][..], |next| &next.bytes);
                    next.iter().step_by(64).take(32).for_each(prefetch_line);
                    let short = bytes.as_chunks().0.iter().map(|&id| u16::from_le_bytes(id).into());
                    let long = bytes.as_chunks().0.iter().map(|&id| u32::from_le_bytes(id));
                    match token {
                        TokenType::U16 => ids.extend(short.map(|id: u32| E::from(id))),
                        TokenType::U32 => ids.extend(long.map(E::from)),
                    }
                }
            },
        );
    }
}
