//! The native part of the Python package. It is private: `batchline/_native.pyi` lists it, and the Python
//! modules beside that are the public API.

mod arrays;
mod call;
mod checkpoint;
mod collate;
mod convert;
mod errors;
mod fetch;
mod interpreter;
mod item;
mod keys;
mod negatives;
mod run;
mod sources;
mod stages;
mod tables;
mod text;
mod threads;
mod vision;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::call::Call;
    #[pymodule_export]
    use super::checkpoint::{Checkpoint, CheckpointFolder};
    #[pymodule_export]
    use super::collate::Collator;
    #[pymodule_export]
    use super::convert::Output;
    #[pymodule_export]
    use super::interpreter::{after_fork, before_exit};
    #[pymodule_export]
    use super::negatives::{CandidateSampler, with_negatives};
    #[pymodule_export]
    use super::run::{Run, cores, launcher_rank};
    #[pymodule_export]
    use super::sources::{Files, Indexed, indexed, mix, read};
    #[pymodule_export]
    use super::stages::Stages;
    #[pymodule_export]
    use super::tables::{read_tables, rebatch};
    #[pymodule_export]
    use super::text::{Tokenizer, pack, tokenize};
    #[pymodule_export]
    use super::vision::{decode_images, image_folder, image_list, mix_images};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
