//! From records of many samples, such as row groups, to batches of a fixed size.

use std::sync::Arc;

use crate::data::Record;
use crate::data::gather::SampleType;
use crate::error::{BoxError, Error, Result, positive};
use crate::pipeline::Pipeline;
use crate::pipeline::build::Members;
use crate::pipeline::plan::{Length, Order, StageInfo};
use crate::pipeline::run::Marked;
use crate::stream::concurrency::Auto;

/// A window of records, and the record and the place of each sample of one batch.
type Picks = (Arc<Vec<Record>>, Vec<(u32, u32)>);

impl Pipeline<Record> {
    pub(crate) fn rebatch(
        self,
        name: &'static str,
        order: Order,
        records: usize,
        size: usize,
    ) -> Self {
        let stage = StageInfo::tagged(name, format_args!("{records}, {size}"))
            .with(|it| it.draws.order = order)
            .drawing(name)
            .checked(positive("the number of records", records))
            .checked(positive("the batch size", size));
        let check = StageInfo::new("check_samples");
        let checked = self.map_inline(check, |record, _, _| admit(record));
        let picks =
            checked.windows(stage, records, 0, Length::unknown, move |mut items, handle, rng| {
                let (mut members, mut outputs) = (Members::new(handle), Vec::new());
                members.add_all(&mut items, &mut outputs);
                if let Some(Marked { value: Ok(mut window), trace, .. }) = members.take() {
                    window.retain(|record| record.longest() > 0);
                    let mut places = Vec::with_capacity(window.iter().map(Record::longest).sum());
                    for (record, at) in window.iter().zip(0..) {
                        places.extend((0..record.longest() as u32).map(|row| (at, row)));
                    }
                    if order == Order::Shuffles {
                        rng.shuffle(&mut places);
                    }
                    let window = Arc::new(window);
                    let batch = |(places, n): (&[_], u64)| {
                        Marked::unmarked(Ok((window.clone(), places.to_vec())), trace.child(n))
                    };
                    outputs.extend(places.chunks(size).zip(0..).map(batch));
                }
                Ok(outputs)
            });
        picks.add_workers(StageInfo::new("gather"), Auto.into(), |picks, _, _| Ok(gather(&picks)?))
    }
}

fn admit(record: Record) -> Result<Record, BoxError> {
    let longest = record.longest();
    if let Some((name, short)) = record.iter().find(|(_, samples)| samples.len() != longest) {
        let len = short.len();
        Err(format!("stream \"{name}\" has {len} samples, and another has {longest}"))?;
    }
    u32::try_from(longest).map_err(|_| format!("{longest} samples are too many for one record"))?;
    Ok(record)
}

/// The records of a window must be alike, or many batches would be lost for one of them.
fn gather((window, places): &Picks) -> Result<Record> {
    let first =
        window.iter().rev().max_by_key(|record| record.0.len()).expect("a batch has samples");
    let streams = first.0.iter().map(|(name, like)| {
        let lacks = |record: &Record| Error::setup(record.lacks(name));
        let all = window.iter().map(|record| record.get(name).ok_or_else(|| lacks(record)));
        let all = all.collect::<Result<Vec<_>>>()?;
        let named = |error| Error::setup(error).context(format_args!("stream \"{name}\""));
        Ok((name.clone(), SampleType::of(like).pick(&all, places).map_err(named)?))
    });
    streams.collect()
}
